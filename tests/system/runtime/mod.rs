use callboard::prelude::*;

#[derive(Default)]
struct Counter(u32);

#[service]
impl Counter {
    pub async fn add(&mut self, n: u32) -> u32 {
        assert_ne!(n, 13, "unlucky");
        self.0 += n;
        self.0
    }
}

#[tokio::test]
async fn a_panic_gives_fresh_state_and_the_same_handle() -> Result<(), Error> {
    let mut app = Supervisor::new("app");
    let counter = app.child("counter", Counter::default);
    let system = app.start().await?;
    counter.tell().add(1).await?;
    assert_eq!(counter.add(2).await?, 3);
    assert!(!counter.add(13).await.unwrap_err().never_ran());
    assert_eq!(counter.add(2).await?, 2);
    system.shutdown().await?;
    Ok(())
}
