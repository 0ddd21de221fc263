//! The actor behind a remote handle.

use std::cell::RefCell;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use callboard_bundle::wire::Forward;
use callboard_runtime::{
    Actor, AnyMessage, BoxError, Clock, Context, DEFAULT_TIMEOUT, Fault, Handle, Metadata, Report,
    Route, Sending,
};
use futures_util::stream;

use super::link::Link;
use super::{Settings, connect};

/// A route that turns a call's own timeout into a deadline, for a handle whose actor passes calls on.
/// The other end then keeps to it too.
pub struct PassDeadline;

impl<M: AnyMessage> Route<M> for PassDeadline {
    fn choose(&self, message: &mut M, sending: &mut Sending<'_>) -> Result<usize, Fault> {
        let timeout = sending.timeout();
        if timeout != Some(DEFAULT_TIMEOUT) && !message.reply().is_one_way() {
            let deadline = Clock::default().after(timeout.unwrap_or(Duration::MAX));
            let metadata = sending.metadata_mut();
            let deadline = metadata.deadline().map_or(deadline, |given| given.min(deadline));
            *metadata = std::mem::take(metadata).with_deadline(deadline);
        }
        Ok(0)
    }
}

/// Its handler writes calls to the link. A background job moves the link's bytes, so that answers
/// keep coming while the handler waits for room.
pub(super) struct Client<M> {
    settings: Arc<Settings>,
    link: Rc<RefCell<Link>>,
    message: PhantomData<M>,
}

impl<M> Client<M> {
    pub fn new(settings: Arc<Settings>, service: Arc<str>) -> Self {
        Self { settings, link: Rc::new(RefCell::new(Link::new(service))), message: PhantomData }
    }

    /// Tells the tree what has happened to the link.
    fn publish(&self, cx: &Context<Self>)
    where
        M: Forward,
    {
        let (health, lost) = self.link.borrow_mut().take_news();
        cx.set_health(health);
        for (cause, count) in lost {
            (0..count).for_each(|_| cx.count_unhandled(cause));
        }
    }
}

impl<M: Forward> Actor for Client<M> {
    type Message = M;
    type Handle = Handle<M>;

    async fn handle(&mut self, message: M, _: &mut Context<Self>) {
        poll_fn(|task| self.link.borrow_mut().poll_room(task)).await;
        self.link.borrow_mut().send(message, &Metadata::current());
    }

    fn handle_plain(&mut self, message: M, _: &mut Context<Self>) -> Option<M> {
        let mut link = self.link.borrow_mut();
        if !link.has_room() {
            return Some(message);
        }
        link.send(message, &Metadata::current());
        None
    }

    async fn started(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        let client = callboard_net::client(&self.settings.target, &self.settings.access)?;
        self.link.borrow_mut().path = cx.path();
        let keep = connect::keep_connected(client, self.settings.clone(), self.link.clone());
        cx.spawn(keep, async |this, (), cx| this.publish(cx));
        let link = self.link.clone();
        let news = stream::poll_fn(move |task| link.borrow_mut().poll_news(task).map(Some));
        cx.stream(news, async |this, _, cx| this.publish(cx));
        self.publish(cx);
        Ok(())
    }

    async fn stopping(&mut self, _: &mut Context<Self>) {
        self.link.borrow_mut().finish();
    }

    fn report(&self) -> Report {
        self.link.borrow().report().field("endpoint", self.settings.target.to_string())
    }
}
