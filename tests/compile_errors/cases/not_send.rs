use callboard::prelude::*;

struct Stock;

#[service]
impl Stock {
    pub fn share(&self, _count: std::rc::Rc<u32>) {}
}

fn main() {}
