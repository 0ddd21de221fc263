use callboard::prelude::*;

#[service]
struct OnAStruct;

struct Silent;

#[service]
impl Silent {
    fn _private(&self) {}
}

struct Borrowing<'a>(&'a str);

#[service]
impl<'a> Borrowing<'a> {
    pub fn len(&self) -> usize { self.0.len() }
}

#[service]
trait BorrowingTrait<'a> {
    fn len(&self) -> usize;
}

struct Configured;

#[service(name = "x")]
impl Configured {
    pub fn get(&self) {}
}

#[service]
trait Copier {
    fn copy(&self) -> Box<Self>;
}

#[service]
trait Source {
    type Item;
    fn next(&mut self) -> Self::Item;
}

fn main() {}
