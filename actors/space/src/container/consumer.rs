//! One consumer's loop.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use callboard_runtime::{
    Backoff, BoxError, Clock, Listener, Outcome, calls_until, catch_panic, guarded,
};
use callboard_store::queue::random_id;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, sleep_until};

use super::{ContainerStatus, Job, Run, Settings, Triggered, Turn, Work};
use crate::engine::{Access, Commit, Name, Settle, Watch};
use crate::finding::{Look, Sought};
use crate::lease::Grip;
use crate::{Selection, SpaceError};

/// The waits after a turn that failed before it had anything.
const TROUBLE: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// How long a turn with a dynamic template waits.
const DYNAMIC_TURN: Duration = Duration::from_secs(1);
/// A consumer above the least ends once it has had nothing for this long.
const SPARE_FOR: Duration = Duration::from_secs(5);

/// What a container's actor and consumers share. They are all on one thread.
pub(super) struct Crew<S, W> {
    pub settings: Arc<Settings<S>>,
    pub work: Arc<Mutex<W>>,
    pub status: RefCell<ContainerStatus>,
    pub is_running: watch::Sender<bool>,
    /// Has the actor look at the status.
    pub news: Notify,
    /// The container's, for logs.
    pub path: OnceCell<Arc<str>>,
}

impl<S, W> Crew<S, W> {
    pub fn figures(&self) -> ContainerStatus {
        ContainerStatus { is_running: *self.is_running.borrow(), ..self.status.borrow().clone() }
    }

    fn path(&self) -> Option<&str> {
        self.path.get().map(|path| &**path)
    }

    fn set_error(&self, error: Option<&str>) {
        let last_error = &mut self.status.borrow_mut().last_error;
        if last_error.as_deref() != error {
            *last_error = error.map(Into::into);
            self.news.notify_one();
        }
    }

    /// Runs `wait` unless the container is paused first.
    async fn unless_paused<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut is_running = self.is_running.subscribe();
        tokio::select! {
            biased;
            _ = is_running.wait_for(|is_running| !is_running) => None,
            output = wait => Some(output),
        }
    }
}

pub(super) struct Consumer<S: Selection, W: Work<S::Output>> {
    crew: Rc<Crew<S, W>>,
    listener: Option<W::Listener>,
    contender: Option<u64>,
    /// It has been noted as free, and has taken nothing since.
    is_contending: bool,
}

/// The wait for a change of any kind.
fn any_change(since: u64, within: Duration) -> Watch {
    Watch { kinds: Vec::new(), queries: Vec::new(), since, within }
}

impl<S: Selection, W: Work<S::Output>> Consumer<S, W> {
    pub fn new(crew: Rc<Crew<S, W>>) -> Self {
        Self {
            contender: crew.settings.highest_first.then(random_id),
            crew,
            listener: None,
            is_contending: false,
        }
    }

    pub async fn run(mut self) {
        let (crew, clock, mut failures) = (self.crew.clone(), Clock::default(), 0_u32);
        let (mut last_busy, mut has_trouble) = (clock.now(), false);
        while *crew.is_running.borrow() {
            crew.status.borrow_mut().turns += 1;
            let mut holder = crew.settings.space.holder.since_now();
            let turn = catch_panic(self.turn())
                .await
                .unwrap_or_else(|panic| Err(format!("a turn {panic}").into()));
            let trouble = match turn {
                Ok(None) => {
                    last_busy = clock.now();
                    None
                }
                Ok(Some(mut watch)) => {
                    let ContainerStatus { consumers, busy, .. } = *crew.status.borrow();
                    if consumers > crew.settings.consumers.0.max(busy + 1) {
                        watch.within =
                            watch.within.min(SPARE_FOR.saturating_sub(clock.now() - last_busy));
                        if clock.now() - last_busy >= SPARE_FOR {
                            break;
                        }
                    }
                    if std::mem::take(&mut has_trouble) {
                        crew.set_error(None);
                    }
                    let change = holder.unless_changed(crew.settings.space.watch_for(watch));
                    crew.unless_paused(change)
                        .await
                        .flatten()
                        .and_then(Result::err)
                        .map(BoxError::from)
                }
                Err(error) => Some(error),
            };
            let Some(why) = trouble.map(|error| error.to_string()) else {
                failures = 0;
                continue;
            };
            (failures, has_trouble) = (failures.saturating_add(1), true);
            tracing::warn!(actor = crew.path(), why, "a container's turn failed");
            crew.set_error(Some(&why));
            self.withdraw().await;
            crew.unless_paused(holder.unless_changed(sleep(TROUBLE.wait(failures)))).await;
        }
        // Counted out before the wait, so that the others do not all leave with it.
        crew.status.borrow_mut().consumers -= 1;
        self.withdraw().await;
    }

    async fn withdraw(&mut self) {
        if std::mem::take(&mut self.is_contending) {
            let _ = self
                .crew
                .settings
                .space
                .commit(Commit { withdrawn: self.contender, ..Commit::default() })
                .await;
        }
    }

    /// Gives what to wait for before the next turn, if anything.
    async fn turn(&mut self) -> Result<Option<Watch>, BoxError> {
        let crew = self.crew.clone();
        let Settings { space, template, trigger, is_dynamic, takes, .. } = &*crew.settings;
        let (mut selection, mut triggered_at) = (template.lock()(), None);
        let longest = if *is_dynamic { DYNAMIC_TURN } else { Duration::MAX };
        if let Some(trigger) = trigger {
            // Taken first, so that no change is missed while the trigger looks.
            let since = *triggered_at.insert(space.watch(Vec::new(), 0, Duration::ZERO).await?);
            let turn =
                Turn { template: selection.clone(), local: space.clone(), cluster: space.whole() };
            let Some(triggered) = crew.unless_paused(trigger(turn)).await else { return Ok(None) };
            let within = match triggered.map_err(|error| format!("the trigger failed: {error}"))? {
                Triggered::Receive(given) if crew.settings.trigger_is_template => {
                    selection = given;
                    None
                }
                Triggered::Receive(_) => None,
                Triggered::Wait => Some(longest),
                Triggered::WaitFor(wait) => Some(wait.clamp(Duration::from_millis(1), longest)),
            };
            if let Some(within) = within {
                self.withdraw().await;
                return Ok(Some(any_change(since, within)));
            }
        }

        let mut sought = Sought::new(
            space,
            &selection,
            if *takes { Access::Take(space.terms) } else { Access::Read },
        )?;
        sought.check_needs_an_entry()?;
        sought.contend(self.contender)?;
        self.is_contending = self.contender.is_some();
        let mut holder = space.holder.since_now();
        let (since, within) = match sought.look::<S>().await? {
            Look::Nothing(version, again_in) => (version, again_in),
            Look::Found(value, grip) => {
                self.is_contending = false;
                let version = grip.version;
                match self.work(value, grip).await {
                    _ if *takes => return Ok(None),
                    Err(why) => return Err(why.into()),
                    // What was read is still there, and must not be read again until something changes.
                    Ok(()) => {
                        let change = self.await_change(sought.kinds(), version);
                        return Ok(holder
                            .unless_changed(change)
                            .await
                            .transpose()
                            .map(|_| None)?);
                    }
                }
            }
        };
        Ok(Some(if triggered_at.is_some() || *is_dynamic {
            any_change(triggered_at.unwrap_or(since), within.min(longest))
        } else {
            sought.watch(since, within)
        }))
    }

    /// Waits until a read could give something else, which for a template that varies is at any turn.
    async fn await_change(&self, kinds: Vec<Name>, since: u64) -> Result<(), SpaceError> {
        let Settings { space, is_dynamic, .. } = &*self.crew.settings;
        let changed = async {
            if *is_dynamic {
                return space.watch(kinds, since, DYNAMIC_TURN).await.map(drop);
            }
            while space.watch(kinds.clone(), since, Duration::MAX).await? <= since {}
            Ok(())
        };
        self.crew.unless_paused(changed).await.unwrap_or(Ok(()))
    }

    /// Runs the listener, and settles the lease by its outcome.
    async fn work(&mut self, value: S::Output, mut grip: Grip) -> Result<(), String> {
        let crew = self.crew.clone();
        let (settings, run) =
            (&crew.settings, Run::new(&mut grip, Clock::default().after(crew.settings.run_limit)));
        let count = run.ids().len() as u64;
        {
            let mut status = crew.status.borrow_mut();
            (status.busy, status.received) = (status.busy + 1, status.received + count);
            if status.busy == status.consumers && status.consumers < settings.consumers.1 {
                crew.news.notify_one();
            }
        }
        let outcome = self.listen(Job { value, run: run.clone() }, &grip).await;
        let ended = conclude(outcome, &run, &mut grip).await;
        {
            let mut status = crew.status.borrow_mut();
            status.busy -= 1;
            *(if ended.is_ok() { &mut status.completed } else { &mut status.failed }) += count;
        }
        crew.set_error(ended.as_ref().err().map(String::as_str));
        let hooked = guarded(|| match &ended {
            Ok(()) => settings.on_success.iter().for_each(|hook| hook(&run)),
            Err(why) => {
                tracing::warn!(
                    actor = crew.path(),
                    id = run.ids().first().map(|id| &**id),
                    attempt = run.attempt(),
                    why,
                    "a container's run failed"
                );
                settings.on_error.iter().for_each(|hook| hook(&run, why));
            }
        });
        if let Err(panic) = hooked {
            tracing::error!(actor = crew.path(), %panic, "a container's hook failed");
        }
        ended
    }

    /// Runs the listener while the lease can be kept, up to the run limit.
    async fn listen(&mut self, job: Job<S::Output>, grip: &Grip) -> Outcome {
        let (settings, deadline, idle) =
            (&self.crew.settings, job.run.deadline(), self.listener.take());
        let listening = catch_panic(calls_until(deadline, async {
            let mut listener = idle.map_or_else(|| self.crew.work.lock().open(), Ok)?;
            Ok::<_, BoxError>((listener.receive(job).await, listener))
        }));
        let renewing = async {
            loop {
                sleep(settings.space.terms.lease / 3).await;
                // After any other error it may still be held, and the next renewal will tell.
                if let Err(lost @ SpaceError::LeaseLost) = grip.renew().await {
                    return lost;
                }
            }
        };
        Outcome::Retry(tokio::select! {
            biased;
            // The entries are not at fault, so another node need not wait for them.
            () = grip.evicted() => return Outcome::RetryAfter(Duration::ZERO, SpaceError::NotMember.to_string()),
            listened = listening => match listened {
                Ok(Ok((outcome, listener))) => {
                    self.listener = Some(listener);
                    return outcome;
                }
                Ok(Err(error)) => format!("the listener cannot be made: {error}"),
                Err(panic) => format!("the listener {panic}"),
            },
            () = sleep_until(deadline.into()) => format!("the listener passed its run limit of {:?}", settings.run_limit),
            lost = renewing => lost.to_string(),
        })
    }
}

async fn conclude(outcome: Outcome, run: &Run, grip: &mut Grip) -> Result<(), String> {
    let (why, settle) = match outcome {
        Outcome::Done => {
            let results = grip.space.puts(run.take_results());
            match async { grip.complete_by(run.deadline(), results?).await }.await {
                Ok(()) => return Ok(()),
                Err(error) => {
                    let why = format!("it could not be completed: {error}");
                    (why.clone(), Settle::Fail(why, None))
                }
            }
        }
        Outcome::Retry(why) => (why.clone(), Settle::Fail(why, None)),
        Outcome::RetryAfter(wait, why) => (why.clone(), Settle::Fail(why, Some(wait))),
        Outcome::Reject(why) => (why.clone(), Settle::Reject(why)),
    };
    // If this fails, the lease is lost or will run out, which comes to the same.
    let _ = grip.settle(settle, Arc::default()).await;
    Err(why)
}
