//! Containers that feed other components.

use callboard::delivery::{Json, Single};
use callboard::space::{Ticket, to_destination, to_outbox, to_producer};
use futures_util::StreamExt;

use super::*;
use crate::collector::{Answer, Collector};

#[test]
fn an_entry_reaches_an_outbox_once_although_it_is_taken_twice_and_its_id_may_be_used_again() {
    on_each_engine(async |site @ Site { space, kit, system, .. }| {
        let (folder, (seen, listener)) = (tempfile::tempdir().unwrap(), Seen::new());
        let outbox = Outbox::at(folder.path().join("outbox")).codec(Single(Json));
        let outbox = outbox.deliver_to(async move |batch: Batch| {
            listener.add(batch.decode::<Part>().next().unwrap().unwrap().task)
        });
        let outbox = system.spawner().start("outbox", outbox).await.unwrap();
        space.write_all([Part { id: 1, task: 10 }, Part { id: 2, task: 20 }]).await.unwrap();

        // As if it had crashed between the push and the completion.
        let lane = outbox.lane("");
        let crashing = site
            .run(Container::new(space, Part::any().id(1)).deliver_to(
                async move |job: Job<Part>| {
                    lane.push_with_id(job.run().keys().next().unwrap(), &*job).await.unwrap();
                    Outcome::RetryAfter(secs(1), "crashed".into())
                },
            ))
            .await;
        crashing.stop().await.unwrap();
        site.run(
            Container::new(space, Part::any().limit(9)).deliver_to(to_outbox(outbox.lane(""))),
        )
        .await;
        kit.advance(secs(2)).await;
        space.write(&Part { id: 1, task: 30 }).await.unwrap();
        kit.advance(secs(2)).await;
        assert_eq!((seen.take(), space.status().await.unwrap().bytes), (vec![10, 20, 30], 0));
    });
}

#[tokio::test]
async fn a_container_posts_to_a_server_with_a_steady_key_and_obeys_its_verdicts() {
    let collector = Collector::answering([503, 200, 400].map(Answer::Status));
    let mut app = Supervisor::new("app");
    let space = app.child("space", Space::in_memory()).terms(BRISK);
    let post = to_destination(Http::post(&collector.url).unwrap(), Json);
    let container =
        app.child("container", Container::new(&space, Part::any().limit(2)).deliver_to(post));
    let _system = app.start().await.unwrap();
    space.write_all((0..3).map(|id| Part { id, task: 0 })).await.unwrap();
    let [first, again, rejected] = [(); 3].map(|()| collector.next());
    assert_eq!(
        (first.text(), first.key()),
        (r#"[{"id":0,"task":0},{"id":1,"task":0}]"#, again.key())
    );
    assert_ne!(rejected.key(), first.key());
    container.stop().await.unwrap();
    let dead = space.dead_letters(Part::any(), 9).await.unwrap();
    assert!(dead.len() == 1 && dead[0].reason.contains("400"));
}

#[test]
fn containers_are_producers_whose_entries_complete_when_their_tickets_are_answered() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        space
            .write_all((0..40).map(|id| Task { priority: id as i32 % 2, ..task(id) }))
            .await
            .unwrap();
        let mut scheduler = Scheduler::<Ticket<Task>>::new();
        for (priority, shares) in [(0, 1), (1, 3)] {
            let (listener, producer) = to_producer();
            site.run(
                Container::new(space, Task::any().eq("priority", priority))
                    .consumers(2, 2)
                    .deliver_to(listener),
            )
            .await;
            scheduler = scheduler.producer(priority.to_string(), shares, producer);
        }
        let (mut tickets, mut high) = (scheduler.into_stream().unwrap(), 0);
        for _ in 0..16 {
            let ticket = tickets.next().await.unwrap();
            kit.advance(secs(15)).await;
            high += ticket.priority;
            ticket.answer(Outcome::Done);
        }
        kit.settle().await;
        let status = space.status().await.unwrap();
        assert_eq!((high, status.available + status.leased), (12, 24));
    });
}

#[test]
fn a_bundle_supervises_a_container_that_feeds_its_pool_and_a_worker_s_panic_costs_one_attempt() {
    struct Packer(Seen<u32>);

    #[service]
    impl Packer {
        pub fn pack(&self, job: Job<Task>) -> Outcome {
            assert!(job.id != 3 || job.run().attempt() > 1, "a bug");
            self.0.add(job.id)
        }
    }
    on_each_engine(async |Site { space, kit, system, .. }| {
        let ((seen, packed), mut bundle) = (Seen::new(), Bundle::new());
        let pool = bundle.add("packer", Service::pool(2, move || Packer(packed.clone())));
        let container = Container::new(space, Task::any()).consumers(2, 2);
        bundle.feeder(
            "tasks",
            container.deliver_to(callboard::bundle::feed(pool, PackerHandle::pack)),
        );
        let _bundle = system.spawner().start("bundle", bundle).await.unwrap();
        space.write_all((0..6).map(task)).await.unwrap();
        kit.advance(secs(60)).await;
        let mut packed = seen.take();
        packed.sort_unstable();
        assert!(packed.into_iter().eq(0..6) && space.status().await.unwrap().bytes == 0);
        assert!(
            system.inspect().snapshot().iter().any(
                |actor| actor.path.starts_with("app/bundle/") && actor.path.ends_with("/tasks")
            )
        );
    });
}
