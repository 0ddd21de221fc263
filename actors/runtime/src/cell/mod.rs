//! The actix actor that an actor lives in. It takes orders while a handler hangs, and it keeps the
//! mailbox from one incarnation to the next.

mod background;
mod context;
mod fairness;
mod host;
mod incarnation;
mod serve;

use std::cell::{Cell as Flag, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use actix::{ActorContext, Handler};
use futures_util::future::LocalBoxFuture;

pub use background::Task;
pub use context::Context;
use host::CellContext;
pub(crate) use host::Host;
pub(crate) use incarnation::{Blueprint, Body, Conduct, Limits};

use crate::control::{News, Order, Parent, Round, Stop};
use crate::exit::guarded;
use crate::inquiry::Purpose;
use crate::member::Member;
use crate::{ExitReason, Inquiry, Reply, Report};

/// How many questions may wait for an actor that is stuck.
const MOST_QUESTIONS: usize = 16;

pub(crate) enum Question {
    CheckIn(Reply<()>),
    Report(Reply<Result<Report, crate::BoxError>>),
    Inquire(Purpose, Box<Inquiry>),
}

/// What a cell and its current incarnation tell each other.
pub(crate) struct Signals {
    /// Something other than the mailbox needs a look before the next message.
    attention: Flag<bool>,
    /// The mailbox has been found empty during this poll.
    found_empty: Flag<bool>,
    stop: Flag<Option<Stop>>,
    kill: RefCell<Option<ExitReason>>,
    questions: RefCell<VecDeque<Question>>,
    round: Flag<Round>,
    parent: Parent,
}

impl Signals {
    fn tell_parent(&self, news: News) {
        self.parent.tell(self.round.get(), news);
    }
}

enum Life {
    Down(Box<dyn Body>),
    Up(LocalBoxFuture<'static, (Box<dyn Body>, ExitReason)>),
    Over,
}

pub(crate) struct Cell {
    life: Life,
    member: Arc<dyn Member>,
    signals: Rc<Signals>,
    /// The last failure since the order to stop.
    failure: Option<Box<ExitReason>>,
    /// How many messages had been handled when the actor was last revived to drain its mailbox.
    revived_at: Option<u64>,
}

impl Cell {
    fn new(body: Box<dyn Body>, member: Arc<dyn Member>, parent: Parent) -> Self {
        let signals = Rc::new(Signals {
            attention: Flag::new(false),
            found_empty: Flag::new(false),
            stop: Flag::new(None),
            kill: RefCell::new(None),
            questions: RefCell::default(),
            round: Flag::new(0),
            parent,
        });
        Self { life: Life::Down(body), member, signals, failure: None, revived_at: None }
    }

    fn start(&mut self) {
        self.life = match std::mem::replace(&mut self.life, Life::Over) {
            Life::Down(body) => Life::Up(body.incarnate(self.signals.clone())),
            other => other,
        };
    }

    /// Polls the incarnation, and finishes a stop once there is none. This follows every order, so
    /// orders need not wake anything.
    #[inline]
    fn drive(&mut self, context: &mut CellContext, task: &mut task::Context<'_>) {
        loop {
            if let Life::Up(incarnation) = &mut self.life {
                let Poll::Ready((body, reason)) = incarnation.as_mut().poll(task) else { return };
                self.life = Life::Down(body);
                self.signals.questions.take();
                self.member.vitals().record_exit(&reason);
                if self.signals.stop.get().is_none() {
                    return self.signals.tell_parent(News::Exited(reason));
                }
                if reason.is_failure() {
                    self.failure = Some(Box::new(reason));
                }
            }
            match self.signals.stop.get() {
                None => return,
                Some(Stop::End { revive: true }) if self.worth_reviving() => self.start(),
                Some(how) => return self.finish_stop(how, context),
            }
        }
    }

    /// Whether messages are left, and the last revival got through at least one.
    fn worth_reviving(&mut self) -> bool {
        let outside = self.member.vitals().outside_queue();
        let handled = self.member.handled() + outside.map_or(0, |queue| queue.taken());
        let worth = self.member.has_backlog()
            && self.signals.kill.borrow().is_none()
            && self.revived_at.replace(handled) != Some(handled);
        self.member.vitals().state.lock().restarts += u64::from(worth && handled > 0);
        worth
    }

    fn finish_stop(&mut self, how: Stop, context: &mut CellContext) {
        self.signals.stop.set(None);
        let mut failure = self.failure.take().map(|reason| *reason);
        if how != Stop::Pause {
            // This drops the factory, and the messages that are left.
            let body = std::mem::replace(&mut self.life, Life::Over);
            failure = guarded(|| drop(body)).err().or(failure);
            context.stop();
        }
        self.signals.tell_parent(News::Stopped(failure));
    }
}

impl actix::Actor for Cell {
    type Context = CellContext;
}

impl Handler<Order> for Cell {
    type Result = ();

    fn handle(&mut self, order: Order, context: &mut Self::Context) {
        match order {
            Order::Start(round) => {
                self.signals.round.set(round);
                self.start();
            }
            Order::Stop(round, how) => {
                if how != Stop::Pause {
                    self.member.close();
                }
                self.signals.round.set(round);
                self.signals.stop.set(Some(how));
                self.signals.attention.set(true);
            }
            Order::Kill(reason, _) => {
                let mut task = task::Context::from_waker(Waker::noop());
                // An actor whose turn to stop came only at the deadline may need just one poll.
                if self.signals.stop.get().is_some() {
                    self.drive(context, &mut task);
                }
                self.signals.kill.replace(Some(reason));
                self.drive(context, &mut task);
                self.signals.kill.take();
            }
        }
    }
}

impl actix::Message for Question {
    type Result = ();
}

impl Handler<Question> for Cell {
    type Result = ();

    fn handle(&mut self, question: Question, _: &mut Self::Context) {
        let mut questions = self.signals.questions.borrow_mut();
        questions.retain(|question| match question {
            Question::CheckIn(reply) => reply.is_awaited(),
            Question::Report(reply) => reply.is_awaited(),
            Question::Inquire(Purpose::List, inquiry) => inquiry.reply.is_awaited(),
            Question::Inquire(Purpose::Action, _) => true,
        });
        if matches!(self.life, Life::Up(_)) && questions.len() < MOST_QUESTIONS {
            questions.push_back(question);
            self.signals.attention.set(true);
        }
    }
}
