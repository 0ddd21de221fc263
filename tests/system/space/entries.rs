//! Writing, reading, counting and clearing.

use callboard::space::{MAX_ENTRY_BYTES, partition_of};

use super::*;

#[test]
fn an_entry_is_counted_read_and_taken() {
    on_each_engine(async |Site { space, .. }| {
        space.write(&task(1)).await.unwrap();
        space.write(&Part { id: 1, task: 1 }).await.unwrap();
        assert_eq!(space.count(Task::any()).await, Ok(1));
        assert_eq!(space.read(Task::any()).await, Ok(Some(task(1))));
        let lease = space.take(Task::any()).await.unwrap().unwrap();
        assert_eq!(
            (space.count(Task::any()).await, space.read(Task::any()).await),
            (Ok(0), Ok(None))
        );
        assert_eq!(lease.complete().await, Ok(task(1)));
        assert_eq!(
            (space.count(Task::any()).await, space.count(Part::any()).await),
            (Ok(0), Ok(1))
        );
    });
}

#[test]
fn an_id_in_use_is_refused_unless_an_update_was_asked_for_which_keeps_its_place() {
    on_each_engine(async |site @ Site { space, .. }| {
        space.write_all([task(1), task(2)]).await.unwrap();
        assert_eq!(
            space.write_all([task(3), task(2)]).await,
            Err(SpaceError::Exists(r#"Task "2""#.into()))
        );
        assert!(matches!(space.write_all([task(4), task(4)]).await, Err(SpaceError::Refused(_))));
        assert!(matches!(space.update(&task(3)).await, Err(SpaceError::Missing(_))));
        let changed = Task { priority: 5, ..task(1) };
        space
            .apply([Write::update(&changed), Write::upsert(&task(2)), Write::upsert(&task(5))])
            .await
            .unwrap();
        assert_eq!(site.matching(Task::any()).await, [1, 2, 5]);
        let lease = space.take(Task::any().eq("priority", 5)).await.unwrap().unwrap();
        assert!(
            *lease == changed && matches!(space.update(&task(1)).await, Err(SpaceError::Held(_)))
        );

        let (first, second) = tokio::join!(biased; space.write(&task(9)), space.write(&task(9)));
        assert!(first.is_ok() && matches!(second, Err(SpaceError::Exists(_))));
    });
}

#[test]
fn a_delay_hides_an_entry_and_a_lifetime_ends_it_whatever_the_wall_clock_does() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let writes = [Write::new(&task(1)).delay(secs(5)), Write::new(&task(2)).lifetime(secs(7))];
        space
            .apply(
                writes
                    .into_iter()
                    .chain([Write::new(&task(3)).delay(Duration::MAX).lifetime(Duration::MAX)]),
            )
            .await
            .unwrap();
        kit.set_wall(kit.clock().wall() + secs(86_400));
        assert_eq!(site.matching(Task::any()).await, [2]);
        assert_eq!(space.read_within(Task::any().id(1), secs(60)).await, Ok(Some(task(1))));
        assert_eq!((kit.elapsed(), site.matching(Task::any()).await), (secs(5), vec![1, 2]));
        kit.advance(secs(2)).await;
        let status = space.status().await.unwrap();
        assert_eq!((status.available, status.hidden, status.expired), (1, 1, 1));
        assert_eq!(
            (space.clear(Task::any()).await, space.status().await.unwrap().bytes),
            (Ok(2), 0)
        );
    });
}

#[test]
fn a_wait_ends_with_a_matching_write_or_at_its_limit() {
    on_each_engine(async |Site { space, kit, .. }| {
        let writes = async {
            for priority in [0, 1] {
                kit.advance(secs(100)).await;
                space.write(&Task { priority, ..task(priority as u32) }).await.unwrap();
            }
        };
        let (taken, ()) =
            tokio::join!(space.take_within(Task::any().eq("priority", 1), Duration::MAX), writes);
        assert_eq!((taken.unwrap().unwrap().id, kit.elapsed()), (1, secs(200)));
        assert_eq!(
            (space.read_within(Part::any(), secs(25)).await, kit.elapsed()),
            (Ok(None), secs(225))
        );
    });
}

#[test]
fn partitions_come_from_a_fixed_hash_and_a_view_sees_only_its_own() {
    // The CRC-32 of this text is the standard check value, 0xCBF43926.
    assert_eq!(partition_of("123456789", 1000), (0xCBF4_3926_u32 % 1000) as u16);
    on_each_engine(async |Site { space, .. }| {
        let routed = |id| Task { route: Some("acme".into()), ..task(id) };
        space.write_all((0..20).map(task).chain((20..25).map(routed))).await.unwrap();
        for partition in 0..2 {
            let route = |id: &u32| if *id < 20 { id.to_string() } else { "acme".into() };
            let own: Vec<_> =
                (0..25).filter(|id| partition_of(&route(id), 2) == partition).collect();
            let view = space.partitions([partition]);
            assert_eq!(view.count(Task::any()).await, Ok(own.len() as u64));
            assert_eq!(ids(view.read(Task::any().limit(100)).await.unwrap()), own);
        }
    });
}

#[test]
fn a_full_space_makes_writers_wait_and_still_takes_a_completion_s_results() {
    with_capacity(5000, async |Site { space, kit, .. }| {
        let mut count = 0;
        while space.try_apply([Write::new(&task(count))]).await != Err(SpaceError::Full) {
            count += 1;
        }
        let mut waiting = std::pin::pin!(space.write(&task(100)));
        assert!(count > 2 && tokio::time::timeout(secs(60), &mut waiting).await.is_err());
        let results = [101, 102].map(|id| Write::new(&task(id)));
        space.take(Task::any()).await.unwrap().unwrap().complete_with(results).await.unwrap();
        space.take(Task::any().limit(2)).await.unwrap().unwrap().complete().await.unwrap();
        let freed = kit.elapsed();
        assert_eq!((waiting.await, kit.elapsed()), (Ok(()), freed));
        assert!(matches!(space.write_all((200..300).map(task)).await, Err(SpaceError::Refused(_))));
    });
}

#[test]
fn an_entry_that_breaks_a_rule_is_refused_with_the_cause() {
    on_each_engine(async |Site { space, .. }| {
        for (entry, cause) in [
            (Task { note: "x".repeat(MAX_ENTRY_BYTES), ..task(1) }, "at most 4194304 bytes"),
            (
                Task { route: Some("x".repeat(1025)), ..task(1) },
                r#"the field "route" may have at most 1024 bytes"#,
            ),
            (Task { group: Some('\0'), ..task(1) }, "must not hold a NUL"),
        ] {
            let error = space.write(&entry).await.unwrap_err().to_string();
            assert!(error.starts_with("Task: ") && error.contains(cause), "{error}");
        }
    });
}

#[test]
fn an_entry_that_no_longer_decodes_becomes_a_dead_letter_and_blocks_nothing() {
    #[derive(Entry, Serialize, Deserialize)]
    #[entry(name = "Part")]
    struct OldPart {
        #[entry(id)]
        id: u32,
    }
    #[derive(Debug, Entry, Serialize, Deserialize)]
    #[entry(name = "Part")]
    struct LaterPart {
        #[entry(index)]
        weight: Option<f64>,
        #[entry(id)]
        id: u32,
    }
    on_each_engine(async |Site { space, .. }| {
        space
            .apply([Write::new(&OldPart { id: 1 }), Write::new(&Part { id: 2, task: 7 })])
            .await
            .unwrap();
        let lease = space.take(Part::any().limit(9)).await.unwrap().unwrap();
        assert_eq!((lease.attempt(), &lease[..]), (1, &[Part { id: 2, task: 7 }][..]));
        let dead = space.dead_letters(Part::any(), 9).await.unwrap().remove(0);
        assert!(
            &*dead.id == "1"
                && dead.entry.is_none()
                && dead.reason.contains("missing field `task`")
        );

        space.write(&LaterPart { weight: Some(1.5), id: 3 }).await.unwrap();
        assert_eq!(space.replay(LaterPart::any().id(dead.id)).await, Ok(1));
        assert_eq!(space.read(LaterPart::any().missing("weight")).await.unwrap().unwrap().id, 1);
        assert_eq!(
            space.read(LaterPart::any().gt("weight", 1).eq("id", 3)).await.unwrap().unwrap().id,
            3
        );
    });
}

#[test]
fn a_view_of_a_partition_that_the_space_lacks_is_an_error_and_not_empty() {
    on_each_engine(async |Site { space, .. }| {
        let view = space.partitions([1, 2]);
        let refused = SpaceError::Refused("the space has partitions 0 to 1, got 2".into());
        assert_eq!(view.read(Task::any()).await, Err(refused.clone()));
        assert_eq!(view.count(Task::any()).await, Err(refused));
    });
}

#[test]
fn two_types_that_have_one_name_by_accident_do_not_get_each_others_entries() {
    mod billing {
        #[derive(Debug, callboard::space::Entry, serde::Serialize, serde::Deserialize)]
        pub struct Task {
            #[entry(id)]
            pub id: u32,
        }
    }
    on_each_engine(async |Site { space, .. }| {
        space.write(&task(1)).await.unwrap();
        let (view, other) = (space.partitions([0, 1]), billing::Task { id: 2 });
        let lease = space.take(Task::any()).await.unwrap().unwrap();
        let errors = [
            view.take(billing::Task::any()).await.unwrap_err(),
            view.clear(billing::Task::any()).await.unwrap_err(),
            view.apply([Write::new(&task(3)), Write::new(&other)]).await.unwrap_err(),
            lease.complete_with([Write::new(&other)]).await.unwrap_err(),
        ];
        for error in errors.map(|error| error.to_string()) {
            assert!(error.contains(r#"billing::Task would both be stored as "Task""#), "{error}");
        }
        assert_eq!(space.clear(Task::any().id(3)).await, Ok(0));
    });
}
