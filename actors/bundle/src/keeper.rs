//! The actor that owns a bundle's directory, and watches its services' health.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use callboard_runtime::{Clock, Context, Health, Reply, Report, Spawner, Task, service};
use tokio::sync::watch;

use crate::bundle::Settings;
use crate::health::{CheckIns, worst};
use crate::service::Prepared;
use crate::{BundleError, Directory, Entry, ServiceStatus};

const MOST_SERVICES: usize = 16_384;
const CHECKS_PER_LIFETIME: u32 = 4;

pub struct Keeper {
    /// It outlives this incarnation, so calls go on through a restart.
    directory: watch::Sender<Arc<Directory>>,
    services: Spawner,
    settings: Arc<OnceLock<Settings>>,
    /// A declared child keeps its name in the tree even after it has been removed.
    declared: Arc<HashSet<String>>,
    watched: BTreeMap<Arc<str>, Watched>,
    unwell: BTreeMap<Arc<str>, Health>,
}

struct Watched {
    entry: Arc<Entry>,
    lifetime: Duration,
    /// One for each of the entry's actors.
    check_ins: Vec<CheckIns>,
    timer: Task,
}

impl Watched {
    fn health(&self, now: Instant) -> Health {
        let actors = self.entry.common.actors.iter().zip(&self.check_ins);
        worst(actors.map(|(actor, seen)| seen.health(actor.snapshot(), self.lifetime, now)))
    }
}

#[service(crate = callboard_runtime)]
impl Keeper {
    pub(crate) fn factory(
        directory: watch::Sender<Arc<Directory>>,
        services: Spawner,
        settings: Arc<OnceLock<Settings>>,
    ) -> impl FnMut() -> Self + Send {
        let names = directory.borrow().entries().iter().filter_map(|e| e.child.clone()).collect();
        let declared = Arc::new(names);
        move || Self {
            directory: directory.clone(),
            services: services.clone(),
            settings: settings.clone(),
            declared: Arc::clone(&declared),
            watched: BTreeMap::new(),
            unwell: BTreeMap::new(),
        }
    }

    pub fn add(
        &mut self,
        mut service: Prepared,
        reply: Reply<Result<(), BundleError>>,
        cx: &mut Context<Self>,
    ) {
        if let Some(name) =
            service.entry.child.as_mut().filter(|name| self.declared.contains(*name))
        {
            name.push('+');
        }
        let finished = service.finish(self.settings().placement);
        let (entry, child) = match finished.and_then(|new| self.with(&new.0).map(|_| new)) {
            Ok(new) => new,
            Err(problem) => return reply.send(Err(BundleError::Refused(problem))),
        };
        let (services, name) = (self.services.clone(), entry.child.clone());
        let start = async move {
            let (Some(name), Some(child)) = (name, child) else { return Ok(()) };
            services.start(&name, child).await
        };
        cx.spawn(start, async |keeper, started, cx| {
            // Checked again, since another service may have taken an alias meanwhile.
            match started.map(|()| keeper.with(&entry)) {
                Ok(Ok(directory)) => {
                    keeper.directory.send_replace(Arc::new(directory));
                    keeper.watch(entry, cx);
                    reply.send(Ok(()));
                }
                Ok(Err(problem)) => {
                    let refuse = |_| reply.send(Err(BundleError::Refused(problem)));
                    keeper.stop(&entry, cx, refuse);
                }
                Err(error) => reply.send(Err(error.into())),
            }
        });
    }

    pub fn remove(
        &mut self,
        address: String,
        reply: Reply<Result<(), BundleError>>,
        cx: &mut Context<Self>,
    ) {
        let mut directory = Directory::clone(&self.directory.borrow());
        let Some(entry) = directory.get(&address).cloned() else {
            return reply.send(Err(BundleError::NotFound(address)));
        };
        directory.remove(&entry);
        self.directory.send_replace(Arc::new(directory));
        self.watched.remove(entry.name()).inspect(|watched| watched.timer.cancel());
        self.judge(&entry.common.name, cx);
        self.stop(&entry, cx, |stopped| reply.send(stopped));
    }

    pub fn status(&self) -> Vec<ServiceStatus> {
        let now = Clock::default().now();
        self.watched.values().map(|one| ServiceStatus::of(&one.entry, one.health(now))).collect()
    }

    #[hook]
    fn started(&mut self, cx: &mut Context<Self>) {
        let directory = self.directory.borrow().clone();
        directory.entries().into_iter().for_each(|entry| self.watch(entry.clone(), cx));
    }

    #[hook]
    fn report(&self) -> Report {
        let add = |all: Report, one: &ServiceStatus| all.field(one.name.to_string(), one.report());
        let services = self.status().iter().fold(Report::default(), add);
        Report::default().field("root", self.directory.borrow().root()).field("services", services)
    }

    fn settings(&self) -> &Settings {
        self.settings.get().expect("a bundle is settled before it starts")
    }

    /// The directory as it would be with `entry`.
    fn with(&self, entry: &Arc<Entry>) -> Result<Directory, String> {
        if self.watched.len() >= MOST_SERVICES {
            return Err(format!("a bundle may have {MOST_SERVICES} services"));
        }
        let mut directory = Directory::clone(&self.directory.borrow());
        directory.insert(entry).map(|()| directory)
    }

    fn stop(
        &self,
        entry: &Entry,
        cx: &mut Context<Self>,
        then: impl FnOnce(Result<(), BundleError>) + 'static,
    ) {
        let Some(name) = entry.child.clone() else { return then(Ok(())) };
        let services = self.services.clone();
        let stop = async move { Ok(services.stop(&name).await.map(drop)?) };
        cx.spawn(stop, async |_, stopped, _| then(stopped));
    }

    fn watch(&mut self, entry: Arc<Entry>, cx: &mut Context<Self>) {
        let lifetime = entry.lifetime.unwrap_or(self.settings().lifetime);
        let (name, key) = (entry.common.name.clone(), entry.common.name.clone());
        let period = lifetime / CHECKS_PER_LIFETIME;
        let timer = cx.every(period, async move |keeper, cx| keeper.ask(&name, cx));
        let check_ins = vec![CheckIns::default(); entry.common.actors.len()];
        self.watched.insert(key, Watched { entry, lifetime, check_ins, timer });
    }

    fn ask(&mut self, name: &Arc<str>, cx: &mut Context<Self>) {
        let Some(Watched { entry, check_ins, .. }) = self.watched.get_mut(name) else { return };
        for (worker, actor) in entry.common.actors.iter().enumerate() {
            if !check_ins[worker].ask(cx.clock().now()) {
                continue;
            }
            let (name, asked) = (name.clone(), Arc::downgrade(entry));
            cx.when(actor.check_in(), async move |keeper, checked_in, cx| {
                let same = |watched: &&mut Watched| Arc::as_ptr(&watched.entry) == asked.as_ptr();
                let Some(watched) = keeper.watched.get_mut(&name).filter(same) else { return };
                watched.check_ins[worker].answered(checked_in);
                if keeper.unwell.contains_key(&name) {
                    keeper.judge(&name, cx);
                }
            });
        }
        self.judge(name, cx);
    }

    /// Brings the bundle's own health up to date with that of the service `name`.
    fn judge(&mut self, name: &Arc<str>, cx: &Context<Self>) {
        let health = self.watched.get(name).map(|watched| watched.health(cx.clock().now()));
        match health.unwrap_or_default() {
            Health::Good => self.unwell.remove(name),
            Health::Degraded(why) => {
                self.unwell.insert(name.clone(), Health::Degraded(format!("{name}: {why}")))
            }
            Health::Failing(why) => {
                self.unwell.insert(name.clone(), Health::Failing(format!("{name}: {why}")))
            }
        };
        cx.set_health(worst(self.unwell.values().cloned()));
    }
}
