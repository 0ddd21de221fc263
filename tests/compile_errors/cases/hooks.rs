use callboard::prelude::*;

struct Misspelt;

#[service]
impl Misspelt {
    #[hook]
    fn start(&mut self) {}
}

struct WithArgument;

#[service]
impl WithArgument {
    #[hook]
    fn idle(&mut self, _seconds: u32) {}
}

struct WithResult;

#[service]
impl WithResult {
    #[hook]
    fn stopping(&mut self) -> std::io::Result<()> { Ok(()) }
}

#[service]
trait InATrait {
    #[hook]
    fn started(&mut self);
}

fn main() {}
