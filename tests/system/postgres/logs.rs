//! What nodes log.

use callboard::prelude::*;

use super::new_space;
use crate::cluster::{Task, open, task, until};
use crate::process::in_own_process;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dead_letter_is_logged_once_with_its_type_its_id_and_the_reason() {
    #[derive(Debug, Entry, serde::Serialize, serde::Deserialize)]
    #[entry(name = "Task")]
    struct Other {
        #[entry(id)]
        id: u32,
    }

    in_own_process(|| {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).init();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let url = new_space();
            let ((_first, space), (_second, other)) = (open(&url).await, open(&url).await);
            space.write(&task(7)).await.unwrap();
            space.take(Task::any()).await.unwrap().unwrap().reject("it is 100% odd").await.unwrap();
            // It cannot be read as a task, so the take condemns it.
            other.write(&Other { id: 8 }).await.unwrap();
            assert!(space.take(Task::any()).await.unwrap().is_none());
            until(async || (other.status().await.unwrap().dead == 2).then_some(())).await;
        });
        let log = std::fs::read_to_string(log.path()).unwrap();
        let lines = Vec::from_iter(log.lines().filter(|line| line.contains("dead letter")));
        assert_eq!(lines.len(), 2, "{log}");
        assert!(lines[0].ends_with(r#"kind="Task" id="7" reason="it is 100% odd""#), "{log}");
        assert!(lines[1].contains(r#"id="8""#) && lines[1].contains("priority"), "{log}");
    });
}
