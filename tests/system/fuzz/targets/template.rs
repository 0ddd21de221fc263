//! Templates as a served space gets them, from their bytes to the entries that they find.

use std::cmp::Ordering;
use std::time::{Duration, SystemTime};

use callboard::bundle::wire::Raw;
use callboard::bundle::wire::pack::Reader;
use callboard::prelude::*;
use callboard::space::engine::{
    Access, Condition, Find, Finding, Part, Query, Request, Subject, Test,
};
use callboard::space::{SpaceError, Terms, Value, partition_of};
use callboard::testkit;
use serde::{Deserialize, Serialize};

use super::pack;

const PARTITIONS: u16 = 4;

#[derive(Entry, Serialize, Deserialize)]
struct Item {
    #[entry(id)]
    id: String,
    #[entry(index)]
    size: i64,
    #[entry(index)]
    weight: f64,
    #[entry(index)]
    name: Option<String>,
    #[entry(index)]
    due: SystemTime,
    #[entry(index)]
    urgent: bool,
}

fn items(now: SystemTime) -> Vec<Item> {
    let names = [None, Some(""), Some("a"), Some("ab"), Some("a%b"), Some("café")];
    let item = |n: usize| Item {
        id: n.to_string(),
        size: [i64::MIN, -1, 0, 3, i64::MAX][n % 5],
        weight: [-0.0, 0.0, 1.5, f64::MIN][n % 4],
        name: names[n % 6].map(str::to_owned),
        due: now - Duration::from_secs(n as u64),
        urgent: n.is_multiple_of(2),
    };
    (0..12).map(item).collect()
}

pub fn samples() -> Vec<Vec<u8>> {
    let field = |name: &'static str| Subject::Field(name.into());
    let is = |name, test| Condition::Is(field(name), test);
    let part = |conditions, order| {
        let query =
            Query { kind: Item::NAME.into(), columns: [].as_slice().into(), conditions, order };
        Part { query, least: 1, most: 20 }
    };
    let either = Condition::Either(vec![
        vec![is("name", Test::Like("_%\\%b".into())), is("weight", Test::Not(Value::Float(7.0)))],
        vec![is("name", Test::Missing)],
        vec![Condition::Id("3".into())],
    ]);
    let sizes = is("size", Test::In(vec![Value::Int(-1), Value::Int(3)]));
    let below = is("name", Test::Below(Value::Text("abc".into()), true));
    let parts = [
        part(vec![either], vec![(field("weight"), true), (Subject::Partition, false)]),
        part(vec![sizes, is("urgent", Test::Above(Value::Bool(false), true))], vec![]),
        part(vec![is("name", Test::Prefix("a".into())), below], vec![(field("name"), true)]),
        part(vec![is("due", Test::OlderThan(Duration::from_secs(4)))], vec![(field("due"), false)]),
    ];
    let read = |part: &Part| Find {
        parts: vec![part.clone()],
        access: Access::Read,
        partitions: None,
        contender: None,
        session: None,
    };
    let take = Find {
        parts: parts[1..3].into(),
        access: Access::Take(Terms::default()),
        partitions: Some([0, 1, 2, 3].into()),
        contender: Some(1),
        session: None,
    };
    parts.iter().map(read).chain([take]).map(|find| pack(&find)).collect()
}

pub fn check(input: &[u8]) -> bool {
    let decoded = Reader(input).value().ok().map(|value| Raw::Pack(value).decode::<Find>());
    let Some(Ok(find)) = decoded else { return false };
    let again = pack(&find);
    assert_eq!(pack(&Raw::Pack(&again).decode::<Find>().unwrap()), again);

    testkit::run(async |kit| {
        let mut app = Supervisor::new("app");
        let space = app.child("space", Space::in_memory().partitions(PARTITIONS));
        let system = app.start().await.unwrap();
        let now = kit.clock().wall();
        space.write_all(items(now)).await.unwrap();

        let asked = space.engine().call(|reply| Request::Find(find.clone(), reply));
        let found = asked.await.expect("the engine failed");
        if let Ok(finding) = &found {
            compare(&find, finding, now);
        }
        // So that leases run out.
        kit.advance(Duration::from_secs(60)).await;
        system.shutdown().await.unwrap();
        assert!(matches!(found, Ok(_) | Err(SpaceError::Refused(_) | SpaceError::NotMember)));
        found.is_ok_and(|finding| !finding.entries.is_empty())
    })
}

/// Checks a finding against a search of every entry, with no index.
fn compare(find: &Find, finding: &Finding, now: SystemTime) {
    let (mut left, mut lists) = (items(now), Vec::new());
    let is_in_reach = |item: &Item| {
        let partition = partition_of(&item.id, PARTITIONS);
        find.access != Access::Dead
            && find.partitions.as_ref().is_none_or(|own| own.contains(&partition))
    };
    left.retain(is_in_reach);
    for Part { query, least, most } in &find.parts {
        let is_meant =
            |item: &&Item| query.kind == Item::NAME && holds(&query.conditions, item, now);
        let mut meant = Vec::from_iter(left.iter().filter(is_meant));
        meant.sort_by(|a, b| order(&query.order, a, b, now));
        let ids = Vec::from_iter(meant.iter().take(*most).map(|item| item.id.clone()));
        if ids.len() < *least {
            lists.clear();
            break;
        }
        left.retain(|item| !ids.contains(&item.id));
        lists.push(ids);
    }
    let ids =
        finding.entries.iter().map(|list| Vec::from_iter(list.iter().map(|found| &*found.id)));
    assert_eq!(Vec::from_iter(ids), lists, "{find:?}");
}

fn value(subject: &Subject, item: &Item, now: SystemTime) -> Value {
    match subject {
        Subject::Field(name) => {
            let mut named = Item::COLUMNS.iter().zip(item.values().to_vec());
            named.find(|(column, _)| column.name == *name).map_or(Value::Missing, |found| found.1)
        }
        Subject::Partition => partition_of(&item.id, PARTITIONS).value(),
        Subject::Written => now.value(),
    }
}

fn order(by: &[(Subject, bool)], a: &Item, b: &Item, now: SystemTime) -> Ordering {
    by.iter().fold(Ordering::Equal, |so_far, (subject, descends)| {
        let (a, b) = (value(subject, a, now), value(subject, b, now));
        let missing_last = (a == Value::Missing).cmp(&(b == Value::Missing));
        let (a, b) = if *descends { (b, a) } else { (a, b) };
        so_far.then(rank(&a, &b).unwrap_or(missing_last))
    })
}

fn rank(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.partial_cmp(b),
        (Value::Int(a), Value::Int(b)) => a.partial_cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Text(a), Value::Text(b)) => a.partial_cmp(b),
        (Value::Time(a), Value::Time(b)) => a.partial_cmp(b),
        _ => None,
    }
}

fn holds(conditions: &[Condition], item: &Item, now: SystemTime) -> bool {
    conditions.iter().all(|condition| match condition {
        Condition::Id(id) => *id == item.id,
        Condition::Is(subject, test) => passes(test, &value(subject, item, now), now),
        Condition::Either(lists) => lists.iter().any(|list| holds(list, item, now)),
    })
}

fn passes(test: &Test, value: &Value, now: SystemTime) -> bool {
    let is = |other, wanted, or_equal| {
        rank(value, other).is_some_and(|order| order == wanted || (or_equal && order.is_eq()))
    };
    match (test, value) {
        (Test::In(options), _) => options.iter().any(|option| is(option, Ordering::Equal, true)),
        (Test::Not(other), _) => rank(value, other).is_some_and(Ordering::is_ne),
        (Test::Above(other, or_equal), _) => is(other, Ordering::Greater, *or_equal),
        (Test::Below(other, or_equal), _) => is(other, Ordering::Less, *or_equal),
        (Test::Prefix(prefix), Value::Text(text)) => text.starts_with(prefix),
        (Test::Like(pattern), Value::Text(text)) => is_like(text, pattern),
        (Test::OlderThan(age), Value::Time(time)) => {
            let written = SystemTime::UNIX_EPOCH + Duration::from_micros(time.cast_unsigned());
            now.duration_since(written).unwrap().as_micros() >= age.as_micros()
        }
        (Test::Missing, _) => *value == Value::Missing,
        _ => false,
    }
}

/// Follows every way through the pattern at once, as the rests of the text that they leave.
fn is_like(text: &str, pattern: &str) -> bool {
    let (mut rests, mut signs) = (vec![text], pattern.chars());
    while let (Some(sign), Some(longest)) = (signs.next(), rests.first().copied()) {
        rests = match sign {
            '%' => (0..=longest.len()).filter_map(|at| longest.get(at..)).collect(),
            '_' => rests.iter().filter_map(|rest| rest.strip_prefix(|_| true)).collect(),
            _ => {
                let plain = if sign == '\\' { signs.next() } else { Some(sign) };
                rests.iter().filter_map(|rest| rest.strip_prefix(plain?)).collect()
            }
        };
    }
    rests.contains(&"")
}
