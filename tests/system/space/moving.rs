//! Moving a backlog out of an embedded space.

use callboard::space::engine::Request;

use super::*;

async fn source(site: &Site) -> SpaceHandle {
    site.system.spawner().start("source", Space::in_memory()).await.unwrap().terms(BRISK)
}

#[test]
fn entries_arrive_in_order_with_their_age_delay_lifetime_attempts_and_reasons() {
    on_each_engine(async |site @ Site { space, kit, .. }| {
        let source = source(site).await;
        let grouped = |id| Task { group: Some('g'), ..task(id) };
        source.write_all([task(9), task(1), task(2), grouped(4), grouped(3)]).await.unwrap();
        let (late, brief) = (Write::new(&task(5)).delay(secs(60)), Write::new(&task(6)));
        source.apply([late, brief.lifetime(secs(60))]).await.unwrap();
        source.take(Task::any().id(1)).await.unwrap().unwrap().fail("later").await.unwrap();
        let lease = source.take(Task::any().id(2)).await.unwrap().unwrap();
        assert!(source.move_to(space).await.unwrap_err().to_string().contains("has leases"));
        lease.reject("never").await.unwrap();
        kit.advance(secs(30)).await;

        assert_eq!(source.move_to(space).await, Ok(7));
        assert_eq!(source.status().await.unwrap().bytes, 0);
        assert_eq!(site.matching(Task::any()).await, [9, 1, 4, 3, 6]);
        assert_eq!(space.count(Task::any().older_than(secs(29))).await, Ok(5));
        let dead = space.dead_letters(Task::any(), 10).await.unwrap().remove(0);
        assert_eq!((dead.entry, &*dead.reason), (Some(task(2)), "never"));
        let taken = space.take(Task::any().limit(10)).await.unwrap().unwrap();
        assert_eq!((taken.attempt(), ids(Some(taken.to_vec()))), (2, vec![9, 1, 4, 6]));
        taken.release().await.unwrap();
        kit.advance(secs(31)).await;
        assert_eq!(site.matching(Task::any()).await, [9, 1, 4, 3, 5]);
    });
}

/// Passes requests on, but the first commit's caller hears that it failed.
struct Unlucky(Handle<Request>, bool);

impl Actor for Unlucky {
    type Message = Request;
    type Handle = Handle<Request>;

    async fn handle(&mut self, request: Request, _: &mut Context<Self>) {
        match request {
            Request::Commit(commit, reply) if std::mem::take(&mut self.1) => {
                self.0.call(|reply| Request::Commit(commit, reply)).await.unwrap().unwrap();
                reply.send(Err(SpaceError::Failed("the answer was lost".into())));
            }
            request => drop(self.0.tell(request).await),
        }
    }
}

#[test]
fn a_move_that_is_cut_short_repeats_nothing_when_it_is_run_again() {
    on_each_engine(async |site @ Site { space, .. }| {
        let (source, engine) = (source(site).await, space.engine().clone());
        let unlucky = site.system.spawner().start("unlucky", move || Unlucky(engine.clone(), true));
        let target = SpaceHandle::on_engine(unlucky.await.unwrap());
        source.write_all((0..10_005).map(task)).await.unwrap();
        source.move_to(&target).await.unwrap_err();
        // Workers have finished what did arrive, so its ids are free.
        assert_eq!(space.clear(Task::any()).await, Ok(10_000));
        assert_eq!(source.move_to(&target).await, Ok(5));
        assert_eq!(space.status().await.unwrap().available, 5);
        assert_eq!(source.status().await.unwrap().available, 0);
    });
}
