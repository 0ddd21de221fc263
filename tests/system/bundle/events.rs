//! The event bus.

use callboard::bundle::Missed;
use callboard::prelude::*;
use callboard::testkit;

use super::start;

#[test]
fn slow_subscriber_is_told_what_it_missed_and_holds_up_nobody() {
    testkit::run(async |_| {
        let (_system, bundle) = start(Bundle::new()).await;
        let channel = bundle.events().channel_of("numbers", 4).await.unwrap();
        let (mut quick, mut slow) = (channel.subscribe(), channel.subscribe());
        for n in 0..10_u32 {
            assert_eq!(channel.try_publish(n).unwrap(), 2);
            assert_eq!(quick.next_event().await, Ok(n));
        }
        assert_eq!((slow.next_event().await, slow.next_event().await), (Err(Missed(6)), Ok(6)));
        let wrong = bundle.events().channel::<bool>("numbers").await.unwrap_err();
        assert_eq!(wrong.to_string(), r#"the channel "numbers": it carries u32, not bool"#);
    });
}

#[test]
fn one_consumer_misses_nothing_and_publishers_wait_for_it() {
    testkit::run(async |kit| {
        let (_system, bundle) = start(Bundle::new()).await;
        let channel = bundle.events().channel_of("jobs", 1).await.unwrap();
        let first = channel.consume().unwrap();
        assert!(channel.consume().is_err());
        channel.publish("a").await.unwrap();
        assert_eq!(channel.publish("b").await.unwrap_err().event, "b");
        assert_eq!(kit.elapsed().as_secs(), 30);
        drop(first);
        assert_eq!(channel.consume().unwrap().next_event().await, "a");
    });
}
