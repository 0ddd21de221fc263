//! The actor that keeps a container's consumers.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use callboard_runtime::{Actor, BoxError, Context, Health, Reply, Report};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::consumer::{Consumer, Crew};
use super::handle::{Order, Request};
use super::{ContainerHandle, Settings, Work};
use crate::Selection;

pub(super) struct ContainerActor<S, W> {
    crew: Rc<Crew<S, W>>,
    /// Whether it has been started, which its factory keeps.
    is_on: watch::Sender<bool>,
    stops: Vec<Reply<()>>,
}

impl<S: Selection, W: Work<S::Output>> ContainerActor<S, W> {
    pub fn new(
        settings: Arc<Settings<S>>,
        work: Arc<Mutex<W>>,
        is_on: watch::Sender<bool>,
    ) -> Self {
        let (status, is_running) = (RefCell::default(), watch::Sender::new(*is_on.borrow()));
        let (news, path) = Default::default();
        Self {
            crew: Rc::new(Crew { settings, work, status, is_running, news, path }),
            is_on,
            stops: Vec::new(),
        }
    }

    fn switch(&mut self, on: bool, cx: &mut Context<Self>) {
        self.is_on.send_replace(on);
        self.crew.is_running.send_replace(on);
        self.review(cx);
    }

    /// Adds the consumers that are called for, and tells whoever waits for them to end.
    fn review(&mut self, cx: &mut Context<Self>) {
        let (mut status, (least, most)) =
            (self.crew.status.borrow_mut(), self.crew.settings.consumers);
        let is_running = *self.crew.is_running.borrow();
        while is_running && status.consumers < (status.busy + 1).clamp(least, most) {
            status.consumers += 1;
            cx.spawn(Consumer::new(self.crew.clone()).run(), async |this, (), cx| this.review(cx));
        }
        if is_running || status.consumers == 0 {
            self.stops.drain(..).for_each(|reply| reply.send(()));
        }
        cx.set_health(status.last_error.clone().map_or(Health::Good, Health::Degraded));
    }

    fn await_news(&self, cx: &mut Context<Self>) {
        let crew = self.crew.clone();
        cx.when(async move { crew.news.notified().await }, async |this, (), cx| {
            this.review(cx);
            this.await_news(cx);
        });
    }
}

impl<S: Selection, W: Work<S::Output>> Actor for ContainerActor<S, W> {
    type Message = Order;
    type Handle = ContainerHandle;

    async fn handle(&mut self, Order(request): Order, cx: &mut Context<Self>) {
        match request {
            Request::Switch(on, reply) => {
                self.switch(on, cx);
                reply.send(());
            }
            Request::Stop(reply) => {
                self.stops.retain(Reply::is_awaited);
                self.stops.push(reply);
                self.switch(false, cx);
            }
            Request::Status(reply) => reply.send(self.crew.figures()),
        }
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.crew.path.get_or_init(|| cx.path());
        // So that a listener which cannot be made fails the start.
        self.crew.work.lock().open()?;
        self.await_news(cx);
        self.review(cx);
        Ok(())
    }

    async fn stopping(&mut self, _: &mut Context<Self>) {
        self.crew.is_running.send_replace(false);
    }

    fn report(&self) -> Report {
        let status = self.crew.figures();
        let report =
            Report::default().field("state", if status.is_running { "running" } else { "paused" });
        let report = report
            .field("consumers", status.consumers)
            .field("busy", status.busy)
            .field("turns", status.turns);
        let report = report
            .field("received", status.received)
            .field("completed", status.completed)
            .field("failed", status.failed);
        status
            .last_error
            .into_iter()
            .fold(report, |report, why| report.field("last error", why))
            .action("start")
            .action("pause")
    }

    async fn act(&mut self, action: &str, cx: &mut Context<Self>) -> Result<(), BoxError> {
        self.switch(action == "start", cx);
        Ok(())
    }
}
