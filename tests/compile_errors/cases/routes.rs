use callboard::prelude::*;

struct Local;

#[service]
impl Local {
    #[route(GET "/count")]
    pub fn count(&self) {}
}

struct Misspelt;

#[service(remote)]
impl Misspelt {
    #[route(GET "/items/{skew}")]
    pub fn item(&self, _sku: String) {}
}

struct Bodied;

#[service(remote)]
impl Bodied {
    #[route(GET "/items", body = _filter)]
    pub fn items(&self, _filter: String) {}
}

struct Twins;

#[service(remote)]
impl Twins {
    #[route(GET "/{a}")]
    pub fn first(&self, a: u8) -> u8 { a }
    #[route(GET "/{b}")]
    pub fn second(&self, b: u8) -> u8 { b }
}

fn main() {}
