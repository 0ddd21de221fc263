//! Runs the samples in the manual as doctests.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/actors.md")]
struct Actors;

#[doc = include_str!("../docs/alarms.md")]
struct Alarms;

#[doc = include_str!("../docs/batching.md")]
struct Batching;

#[doc = include_str!("../docs/http.md")]
struct Http;

#[doc = include_str!("../docs/lanes.md")]
struct Lanes;

#[doc = include_str!("../docs/bundle.md")]
struct Bundle;

#[doc = include_str!("../docs/console.md")]
struct Console;

#[doc = include_str!("../docs/delivery.md")]
struct Delivery;

#[doc = include_str!("../docs/endpoint.md")]
struct Endpoint;

#[doc = include_str!("../docs/guarantees.md")]
struct Guarantees;

#[doc = include_str!("../docs/priority.md")]
struct Priority;

#[doc = include_str!("../docs/space.md")]
struct Space;

#[doc = include_str!("../docs/containers.md")]
struct Containers;

#[doc = include_str!("../docs/cluster.md")]
struct Cluster;

#[doc = include_str!("../docs/postgres.md")]
struct Postgres;

#[doc = include_str!("../docs/store.md")]
struct Store;
