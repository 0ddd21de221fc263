//! Choosing an engine by URL, and the embedded one as a remote service.

use callboard::space::{MAX_ENTRY_BYTES, SpaceError};

use super::*;

#[tokio::test]
async fn a_file_url_keeps_its_entries() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file:{}", folder.path().join("space").display());
    let (system, space) = open(&url).await;
    space.write(&task(1)).await.unwrap();
    system.shutdown().await.unwrap();
    assert_eq!(open(&url).await.1.read(Task::any()).await, Ok(Some(task(1))));
}

#[tokio::test]
async fn a_wrong_url_or_token_fails_the_start_and_shows_no_secret() {
    let hub = Hub::embedded().await;
    for (url, expected) in [
        ("mysql://root:secret@localhost/shop".into(), "must be memory:, or start with file:"),
        ("secret".into(), "must be memory:"),
        ("file:".into(), "must be memory:"),
        ("file:space?server=http://secret@127.0.0.1:1".into(), "the only option"),
        ("memory:?serve=secret@127.0.0.1:1".into(), "needs a URL such as"),
        ("memory:?serve=http://0.0.0.0:0".into(), "allow_anyone"),
        ("postgres://app:secret@localhost/shop?serve=1".into(), "only memory: and file:"),
        ("postgres://app:secret@localhost:port/shop".into(), "is not valid"),
        ("postgres://app@localhost/shop&password=secret".into(), "? before its parameters"),
        ("postgres://app:se@cret@localhost/shop".into(), "%40"),
        ("postgres://app:secret@localhost/shop?schema=a;b".into(), "small letters"),
        ("postgres://app:secret@localhost/shop?sslmode=maybe".into(), "sslmode"),
        ("postgres://app:secret@localhost/shop?sslrootcert=missing".into(), "names missing"),
        (hub.url().replace(TOKEN, "a-wrong-and-long-secret"), "401"),
        (hub.url().replace(&format!("{TOKEN}@"), ""), "401"),
    ] {
        let error = refusal(Child::new(Engine::at(String::clone(&url)))).await;
        assert!(error.contains(expected) && !error.contains("cret"), "{error}");
    }
}

#[derive(Debug, PartialEq, Entry, Serialize, Deserialize)]
struct Large {
    #[entry(id)]
    id: u32,
    text: String,
}

on_both_engines!(the_largest_entries_go_there_and_back, calls_fail_clearly_while_it_is_away);

async fn the_largest_entries_go_there_and_back(hub: Hub) {
    let (_system, space) = open(&hub.url()).await;
    let large = |id| Large { id, text: "x".repeat(MAX_ENTRY_BYTES - 100) };
    space.write_all((0..4).map(large)).await.unwrap();
    space.write_all((4..6).map(large)).await.unwrap();
    let mut taken = Vec::new();
    while let Some(lease) = space.take(Large::any().limit(100)).await.unwrap() {
        taken.extend(lease.complete().await.unwrap());
    }
    assert!(taken.into_iter().eq((0..6).map(large)));
}

async fn calls_fail_clearly_while_it_is_away(mut hub: Hub) {
    let (_system, space) = open(&hub.url()).await;
    space.write(&task(1)).await.unwrap();
    hub.stop().await;
    let error = space.write(&task(2)).await.unwrap_err();
    assert!(matches!(error, SpaceError::Failed(_) | SpaceError::Unavailable(_)), "{error:?}");
    let shown = format!("{error} {error:?}");
    assert!(!shown.contains(TOKEN) && !shown.contains("sesame"), "{shown}");
    hub.start().await;
    assert_eq!(until(async || space.count(Task::any()).await.ok()).await, 1);
}
