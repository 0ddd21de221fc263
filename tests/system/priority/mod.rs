//! The priority scheduler, as a structure, a stream and an actor.

mod actor;
mod model;
mod producers;
mod shares;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use callboard::priority::{Polled, Producer, Source};
use futures_util::{Stream, StreamExt, stream};

fn endless(letter: char) -> Producer<char> {
    Producer::stream(stream::repeat(letter))
}

async fn take(items: &mut (impl Stream<Item = char> + Unpin), count: usize) -> String {
    items.take(count).collect().await
}

fn tally<const N: usize>(text: &str, letters: [char; N]) -> [usize; N] {
    letters.map(|letter| text.matches(letter).count())
}

/// Collects what closures see.
struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Send + 'static> Seen<T> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn add(&self, value: T) {
        self.0.lock().unwrap().push(value);
    }

    fn adder(&self) -> impl FnMut(T) + Send + use<T> {
        let seen = self.clone();
        move |value| seen.add(value)
    }

    fn take<All: FromIterator<T>>(&self) -> All {
        self.0.lock().unwrap().drain(..).collect()
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Gives these answers, and then ends.
struct Script<T>(VecDeque<Polled<T>>);

fn script<T: Send + 'static>(answers: impl IntoIterator<Item = Polled<T>>) -> Producer<T> {
    Producer::source(Script(answers.into_iter().collect()))
}

impl<T: Send + 'static> Source for Script<T> {
    type Item = T;

    async fn next(&mut self) -> Polled<T> {
        self.0.pop_front().unwrap_or(Polled::Ended)
    }
}
