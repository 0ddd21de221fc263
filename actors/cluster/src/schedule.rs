//! Recurring work that runs once for the whole cluster.
//!
//! A schedule is one entry, which is taken when it is due. The step that completes a run also writes
//! the next, so no crash or pause can repeat a completed run or end the schedule.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use callboard_alarms::Repeat;
use callboard_runtime::{
    Actor, BoxError, Child, Clock, Context, Handle, Health, Listener, Outcome, Restarts, Supervisor,
};
use callboard_space::{
    Container, ContainerHandle, Entry, Job, SpaceError, SpaceHandle, Terms, Work, Write,
};
use serde::{Deserialize, Serialize};

/// One run of a [`Schedule`].
#[derive(Clone, Debug, Entry, Serialize, Deserialize)]
#[entry(crate = callboard_space, name = "callboard/tick")]
pub struct Tick {
    /// The schedule's name.
    #[entry(id)]
    pub schedule: String,
    /// When the run was due. It never begins earlier, by the engine's clock.
    #[entry(index)]
    pub due: SystemTime,
    /// Tells whether the schedule has been changed since.
    rule: String,
}

/// Runs a listener at set times, on one of the nodes that declare it. Runs never overlap.
#[must_use = "finish it with `deliver_to`, and add that to a supervisor"]
pub struct Schedule {
    space: SpaceHandle,
    plan: Plan,
}

/// The planner sets it, as only an actor is given its system's clock.
type SystemClock = Arc<OnceLock<Clock>>;

#[derive(Clone)]
struct Plan {
    name: String,
    repeat: Repeat,
}

impl Schedule {
    /// The schedule called `name` in `space`.
    pub fn new(space: &SpaceHandle, name: impl Into<String>, repeat: Repeat) -> Self {
        // A dead letter would end it.
        let space = space.whole().terms(Terms { attempts: u32::MAX, ..Terms::default() });
        Self { space, plan: Plan { name: name.into(), repeat } }
    }

    /// Names the listener, and gives the child to add to a supervisor. A run that fails is tried again
    /// after a backoff, without limit. One that is rejected is logged, and the schedule goes on.
    pub fn deliver_to(self, work: impl Work<Tick>) -> Child<ContainerHandle> {
        let (Self { space, plan }, clock) = (self, SystemClock::default());
        let due = Tick::any().id(&plan.name).field_older_than("due", Duration::ZERO);
        let runs =
            Container::new(&space, due).deliver_to(Recurring(work, plan.clone(), clock.clone()));
        let mut tree = Supervisor::subtree().restarts(Restarts::forever());
        tree.child("planner", move || Planner(space.clone(), plan.clone(), clock.clone()));
        let runs = tree.child("runs", runs);
        Child::new(tree).map_handle(|_| runs)
    }
}

impl Plan {
    fn after(&self, due: SystemTime, now: SystemTime) -> Option<Tick> {
        let (schedule, rule) = (self.name.clone(), format!("{:?}", self.repeat));
        Some(Tick { schedule, due: self.repeat.next_run(due, now)?, rule })
    }
}

/// Writes the first run, unless another node has.
struct Planner(SpaceHandle, Plan, SystemClock);

impl Planner {
    async fn plan(&self, cx: &mut Context<Self>) -> Result<(), SpaceError> {
        let Self(space, plan, clock) = self;
        let now = clock.get_or_init(|| cx.clock().clone()).wall();
        let Some(first) = plan.after(now, now) else { return Ok(()) };
        let write = match space.read(Tick::any().id(&plan.name)).await? {
            Some(next) if next.rule == first.rule => None,
            Some(_) => Some(Write::update(&first)),
            None => Some(Write::new(&first)),
        };
        cx.set_health(Health::Good);
        let Some(write) = write else { return Ok(()) };
        match space.try_apply([write]).await {
            Ok(()) | Err(SpaceError::Exists(_) | SpaceError::Held(_)) => Ok(()),
            // The start must go on, since this node may be the one to make room.
            Err(SpaceError::Full) => {
                cx.set_health(Health::Degraded("its first run waits for room in the space".into()));
                cx.after(Duration::from_secs(1), async |this, cx| {
                    if let Err(error) = this.plan(cx).await {
                        cx.fail(error);
                    }
                });
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}

impl Actor for Planner {
    type Message = !;
    type Handle = Handle<!>;

    async fn handle(&mut self, never: !, _: &mut Context<Self>) {
        match never {}
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        Ok(self.plan(cx).await?)
    }
}

struct Recurring<W>(W, Plan, SystemClock);

impl<W: Work<Tick>> Work<Tick> for Recurring<W> {
    type Listener = Running<W::Listener>;

    fn open(&self) -> Result<Self::Listener, BoxError> {
        Ok(Running(self.0.open()?, self.1.clone(), self.2.get().cloned().unwrap_or_default()))
    }
}

struct Running<L>(L, Plan, Clock);

impl<L: Listener<Job<Tick>>> Listener<Job<Tick>> for Running<L> {
    async fn receive(&mut self, job: Job<Tick>) -> Outcome {
        let (due, run) = (job.due, job.run().clone());
        match self.0.receive(job).await {
            Outcome::Done => {}
            Outcome::Reject(why) => {
                tracing::error!(schedule = self.1.name, why, "a scheduled run was rejected");
                run.discard_results();
            }
            retry => return retry,
        }
        self.1.after(due, self.2.wall()).iter().for_each(|next| run.write(next));
        Outcome::Done
    }
}
