use callboard::prelude::*;

struct Stock;

#[service]
impl Stock {
    pub fn borrows(&self, _sku: &str) {}
    pub fn lends(&self) -> Option<&str> { None }
    pub fn hides_a_borrow(&self, _sku: std::borrow::Cow<'_, str>) {}
    pub fn boxes_a_borrow(&self, _job: Box<dyn Fn() + Send + '_>) {}
    pub fn generic<T>(&self, _item: T) {}
    pub fn opaque(&self, _item: impl ToString) {}
    pub fn consumes(self) {}
    pub fn answers_twice(&self, _reply: Reply<u32>) -> u32 { 0 }
}

fn main() {}
