//! The actix messages between a supervisor and its children. They bypass the children's mailboxes.

use std::sync::Arc;
use std::time::Duration;

use actix::Addr;
use tokio::sync::mpsc::UnboundedSender;

use crate::ExitReason;
use crate::supervisor::Supervising;

/// Numbers an order. News that answers an earlier order than the latest is stale.
pub(crate) type Round = u64;

pub(crate) enum Order {
    /// Answered by `Started` or `Exited`.
    Start(Round),
    /// Always answered by `Stopped`. A child that has exited is told to stop all the same.
    Stop(Round, Stop),
    /// Ends what is running now, for this reason. Whoever does not answer within the time is stuck.
    Kill(ExitReason, Duration),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    /// Finish the message in hand and keep the mailbox, to be started again.
    Pause,
    /// Close the mailbox and drain it. With `revive`, an actor that is down is started for that.
    End { revive: bool },
}

pub(crate) enum News {
    Started,
    Exited(ExitReason),
    /// With the failure met on the way, if any.
    Stopped(Option<ExitReason>),
}

pub(crate) struct Event {
    pub child: usize,
    pub round: Round,
    pub news: News,
}

/// Where a child's news goes. There is at most one item per order, so these queues stay short.
pub(crate) enum Parent {
    Supervisor(Arc<Addr<Supervising>>, usize),
    System(UnboundedSender<News>),
}

impl Parent {
    pub fn tell(&self, round: Round, news: News) {
        match self {
            Self::Supervisor(address, child) => {
                address.do_send(Event { child: *child, round, news })
            }
            Self::System(sender) => drop(sender.send(news)),
        }
    }
}

impl actix::Message for Order {
    type Result = ();
}

impl actix::Message for Event {
    type Result = ();
}
