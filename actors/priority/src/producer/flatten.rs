//! A producer of batches as a producer of their elements.

use std::pin::Pin;
use std::task::Context;

use super::{Feed, Pull};

pub(super) struct Flatten<B: IntoIterator> {
    batches: Pin<Box<dyn Feed<B>>>,
    rest: Option<B::IntoIter>,
}

impl<B: IntoIterator> Flatten<B> {
    pub fn new(batches: Pin<Box<dyn Feed<B>>>) -> Self {
        Self { batches, rest: None }
    }

    /// An iterator that has ended or panicked is not used again.
    fn next_of(&mut self, mut batch: B::IntoIter) -> Option<B::Item> {
        let item = batch.next()?;
        self.rest = Some(batch);
        Some(item)
    }
}

impl<B: IntoIterator> Unpin for Flatten<B> {}

impl<B: IntoIterator<IntoIter: Send>> Feed<B::Item> for Flatten<B> {
    fn pull(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Pull<B::Item> {
        if let Some(item) = self.rest.take().and_then(|rest| self.next_of(rest)) {
            return Pull::Item(item);
        }
        match self.batches.as_mut().pull(task) {
            Pull::Item(batch) => match self.next_of(batch.into_iter()) {
                Some(item) => Pull::Item(item),
                None if self.batches.is_polled() => Pull::Empty,
                // The stream has not been told to signal, and may have another batch ready.
                None => {
                    task.waker().wake_by_ref();
                    Pull::Quiet
                }
            },
            Pull::Empty => Pull::Empty,
            Pull::Quiet => Pull::Quiet,
            Pull::Busy => Pull::Busy,
            Pull::Failed(error) => Pull::Failed(error),
            Pull::Ended => Pull::Ended,
        }
    }

    fn close(mut self: Pin<&mut Self>) {
        self.batches.as_mut().close();
    }

    fn is_polled(&self) -> bool {
        self.batches.is_polled()
    }
}
