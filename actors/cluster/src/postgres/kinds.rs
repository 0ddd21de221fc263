//! The numbers that stand for types and fields in the database.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use callboard_space::engine::{Name, Query};

use super::database::{Database, Trouble};

/// A type as the database has it. Its number and the places of its fields never change.
pub(super) struct Kind {
    pub id: i32,
    pub fields: Vec<String>,
}

/// The types that this node has asked about. The database limits how many there are.
#[derive(Default)]
pub(super) struct Kinds(RefCell<HashMap<Name, Rc<Kind>>>);

impl Kinds {
    /// The type of `query`, with a place for each of its fields.
    pub async fn of(&self, query: &Query, database: &Database) -> Result<Rc<Kind>, Trouble> {
        let fields = || query.columns.iter().map(|column| &*column.name);
        let is_whole =
            |kind: &&Rc<Kind>| fields().all(|field| kind.fields.iter().any(|known| known == field));
        if let Some(kind) = self.0.borrow().get(&query.kind).filter(is_whole) {
            return Ok(kind.clone());
        }
        let sql = format!("SELECT id, fields FROM {}.kind($1, $2)", database.address.schema);
        let rows = database.query(&sql, &[&&*query.kind, &Vec::from_iter(fields())]).await?;
        let kind = Rc::new(Kind { id: rows[0].get(0), fields: rows[0].get(1) });
        self.0.borrow_mut().insert(query.kind.clone(), kind.clone());
        Ok(kind)
    }
}
