//! What templates match, and in what order.

use std::cmp::Ordering;
use std::time::SystemTime;

use super::*;

#[derive(Clone, Debug, PartialEq, Entry, Serialize, Deserialize)]
struct Row {
    #[entry(id)]
    id: u32,
    #[entry(index)]
    whole: Option<i64>,
    #[entry(index)]
    real: Option<f64>,
    #[entry(index)]
    text: Option<String>,
    #[entry(index)]
    at: Option<SystemTime>,
}

const WHOLES: [i64; 6] = [i64::MIN, -1, 0, 255, 256, i64::MAX];
const REALS: [f64; 6] = [-1e300, -0.5, -0.0, 0.0, 1e-300, 2.0];
const TEXTS: [&str; 7] = ["", "B", "a", "a%", "ab", "b", "é"];

type Filter = Box<dyn Fn(&Row) -> bool>;
type Getter<T> = fn(&Row) -> Option<T>;

/// A random condition on one field, and the same as plain Rust.
fn condition<T: Field + PartialOrd + Clone + 'static>(
    random: &mut fastrand::Rng,
    template: Template<Row>,
    (name, get, pool): (&str, Getter<T>, &[T]),
) -> (Template<Row>, Filter) {
    let [a, b] = [(); 2].map(|()| pool[random.usize(..pool.len())].clone());
    let (template, holds): (_, fn(&T, &T, &T) -> bool) = match random.u8(..8) {
        0 => (template.eq(name, &a), |value, a, _| value == a),
        1 => (template.ne(name, &a), |value, a, _| value != a),
        2 => (template.gt(name, &a), |value, a, _| value > a),
        3 => (template.ge(name, &a), |value, a, _| value >= a),
        4 => (template.lt(name, &a), |value, a, _| value < a),
        5 => (template.le(name, &a), |value, a, _| value <= a),
        6 => (template.one_of(name, [&a, &b]), |value, a, b| value == a || value == b),
        _ => return (template.missing(name), Box::new(move |row| get(row).is_none())),
    };
    (template, Box::new(move |row| get(row).is_some_and(|value| holds(&value, &a, &b))))
}

fn conditions(random: &mut fastrand::Rng) -> (Template<Row>, Filter) {
    let (mut template, mut filters) = (Row::any(), Vec::new());
    for _ in 0..random.usize(..3) {
        let filter: Filter;
        (template, filter) = match random.u8(..4) {
            0 => condition(random, template, ("whole", |row| row.whole, &WHOLES)),
            1 => condition(random, template, ("real", |row| row.real, &REALS)),
            2 => condition(
                random,
                template,
                ("text", |row| row.text.clone(), &TEXTS.map(String::from)),
            ),
            _ => {
                let prefix = TEXTS[random.usize(..TEXTS.len())];
                (
                    template.starts_with("text", prefix),
                    Box::new(move |row: &Row| {
                        row.text.as_ref().is_some_and(|text| text.starts_with(prefix))
                    }) as Filter,
                )
            }
        };
        filters.push(filter);
    }
    (template, Box::new(move |row| filters.iter().all(|filter| filter(row))))
}

fn compare<T: PartialOrd>(a: Option<T>, b: Option<T>, descends: bool) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) if descends => b.partial_cmp(&a).unwrap(),
        (Some(a), Some(b)) => a.partial_cmp(&b).unwrap(),
        (a, b) => a.is_none().cmp(&b.is_none()),
    }
}

#[test]
fn random_templates_give_what_a_filter_and_a_sort_do() {
    on_each_engine(async |Site { space, .. }| {
        let (mut random, mut rows) = (fastrand::Rng::with_seed(7), Vec::new());
        for id in 0..400 {
            // Entries come and go between the templates, so that indexes are kept up as well as built.
            let mut pick = |count| Some(random.usize(..=count)).filter(|n| *n < count);
            let (whole, real, text) = (
                pick(6).map(|n| WHOLES[n]),
                pick(6).map(|n| REALS[n]),
                pick(7).map(|n| TEXTS[n].into()),
            );
            rows.push(Row { id, whole, real, text, at: None });
            space.write(&rows[rows.len() - 1]).await.unwrap();
            if rows.len() > 60 {
                assert_eq!(
                    space.clear(Template::of(&rows.remove(random.usize(..60)))).await,
                    Ok(1)
                );
            }

            let (mut template, mut filter) = conditions(&mut random);
            if random.u8(..4) == 0 {
                let (other, other_filter) = conditions(&mut random);
                (template, filter) = (
                    template.or(other),
                    Box::new(move |row: &Row| filter(row) || other_filter(row)),
                );
            }
            let orders = Vec::from_iter(
                (0..random.usize(1..3))
                    .map(|_| (["whole", "real", "text"][random.usize(..3)], random.bool())),
            );
            for (field, descends) in &orders {
                template = if *descends {
                    template.highest_first(field)
                } else {
                    template.lowest_first(field)
                };
            }
            let mut expected: Vec<_> = rows.iter().filter(|row| filter(row)).cloned().collect();
            for (field, descends) in orders.into_iter().rev() {
                expected.sort_by(|a, b| match field {
                    "whole" => compare(a.whole, b.whole, descends),
                    "real" => compare(a.real, b.real, descends),
                    _ => compare(a.text.as_ref(), b.text.as_ref(), descends),
                });
            }
            assert_eq!(
                space.count(template.clone()).await,
                Ok(expected.len() as u64),
                "{template:?}"
            );
            expected.truncate(25);
            assert_eq!(
                space.read(template.clone().limit(25)).await.unwrap().unwrap_or_default(),
                expected,
                "{template:?}"
            );
        }
    });
}

#[test]
fn with_no_order_entries_come_by_the_first_range_or_else_as_written() {
    on_each_engine(async |site| {
        let tasks = [(3, 9), (1, 5), (2, 7)].map(|(id, priority)| Task { priority, ..task(id) });
        site.space.write_all(tasks.clone()).await.unwrap();
        assert_eq!(site.matching(Task::any().eq("stage", Stage::New)).await, [3, 1, 2]);
        assert_eq!(site.matching(Task::any().gt("priority", 0)).await, [1, 2, 3]);
        assert_eq!(
            site.matching(Template::by_example(&tasks[2], ["priority", "stage", "group"])).await,
            [2]
        );
    });
}

#[test]
fn a_pattern_has_two_wildcards_and_an_escape_and_a_prefix_has_none() {
    on_each_engine(async |site| {
        let routes = ["VIP-1", "vip-é", "100%", "a_b", "axb", "aaab"];
        site.space
            .write_all(
                (0..).zip(routes).map(|(id, route)| Task { route: Some(route.into()), ..task(id) }),
            )
            .await
            .unwrap();
        for (pattern, expected) in [
            ("VIP%", &[0][..]),
            ("%-_", &[0, 1]),
            ("%\\%", &[2]),
            ("a_b", &[3, 4]),
            ("a\\_b", &[3]),
            ("%aab", &[5]),
            ("%é", &[1]),
            ("%a%b%", &[3, 4, 5]),
            ("a", &[]),
        ] {
            assert_eq!(
                site.matching(Task::any().like("route", pattern)).await,
                expected,
                "{pattern}"
            );
        }
        assert_eq!(site.matching(Task::any().starts_with("route", "a_")).await, [3]);
    });
}

#[test]
fn a_mistake_in_a_template_is_an_error_that_names_it() {
    on_each_engine(async |Site { space, .. }| {
        for (template, cause) in [
            (
                Task::any().eq("note", "x"),
                r#""note" is not one of its indexed fields, which are ["id", "#,
            ),
            (Task::any().highest_first("priorty"), r#""priorty" is not one"#),
            (Template::by_example(&task(1), ["note"]), r#""note" is not one"#),
            (
                Task::any().eq("priority", "high"),
                r#"a value for "priority" must be a whole number, got Text("high")"#,
            ),
            (Task::any().or(Task::any().lt("priority", 1.5)), "must be a whole number"),
            (Task::any().id("abc"), "its id must be a whole number"),
            (Task::any().like("priority", "1%"), "must be a whole number"),
            (Task::any().field_older_than("priority", secs(1)), "must be a whole number"),
            (Task::any().eq("route", None::<String>), "use `missing`"),
            (Task::any().like("route", "a\\"), "lone backslash"),
            (Task::any().one_of("id", 0..), "at most 1024 values"),
            (
                (0..9999).fold(Task::any(), |all, id| all.or(Task::any().id(id))),
                "at most 256 conditions",
            ),
        ] {
            let error = space.take(template).await.unwrap_err().to_string();
            assert!(error.starts_with("a template for Task: ") && error.contains(cause), "{error}");
        }
        assert!(space.read(Row::any().gt("real", f64::NAN)).await.is_err());
        assert!(space.read(Task::any().limit(0)).await.is_err());
    });
}

#[test]
fn a_wait_for_an_entry_to_grow_old_ends_on_time_with_no_new_write() {
    on_each_engine(async |Site { space, kit, .. }| {
        let at = Some(kit.clock().wall() + ms(1500));
        kit.advance(ms(2500)).await;
        space.write(&Row { id: 1, whole: None, real: None, text: None, at }).await.unwrap();
        for (template, due) in [
            (Row::any().field_older_than("at", secs(3600)), 1500),
            (Row::any().older_than(secs(3600)), 2500),
        ] {
            assert!(space.read_within(template, Duration::MAX).await.unwrap().is_some());
            assert_eq!(kit.elapsed(), secs(3600) + ms(due));
        }
    });
}
