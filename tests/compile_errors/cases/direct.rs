use callboard::prelude::*;

struct Local(std::rc::Rc<u32>);

#[service(direct)]
impl Local {
    pub fn get(&self) -> u32 { *self.0 }
}

struct Flushing;

#[service(direct)]
impl Flushing {
    #[hook]
    fn emptied(&mut self) {}
}

#[service(direct)]
trait OnATrait {
    fn get(&self);
}

fn main() {}
