//! The decoders, each behind a function that takes any bytes and panics if it finds a fault.
//!
//! They use only the public API, and nothing of the other tests, since `fuzz/` compiles them too.

mod file;
mod queue;
mod segment;
mod socket;
mod template;
mod wire;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    /// Good inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Says whether the input was taken as good.
    pub check: fn(&[u8]) -> bool,
}

const ALL: [Target; 10] = [
    Target { name: "segment", samples: segment::samples, check: segment::check },
    Target { name: "queue", samples: queue::samples, check: queue::check },
    Target { name: "log", samples: file::log_samples, check: file::check_log },
    Target { name: "rows", samples: file::row_samples, check: file::check_rows },
    Target { name: "tree", samples: file::tree_samples, check: file::check_tree },
    Target { name: "wire", samples: wire::samples, check: wire::check },
    Target { name: "frames", samples: socket::frame_samples, check: socket::check_frames },
    Target { name: "native", samples: wire::native_samples, check: socket::check_native },
    Target { name: "jsonrpc", samples: socket::json_samples, check: socket::check_json },
    Target { name: "template", samples: template::samples, check: template::check },
];

pub fn named(name: &str) -> Option<Target> {
    ALL.into_iter().find(|target| target.name == name)
}

/// Stands between the parts of an input. Lengths would not survive a mutation.
pub const SEPARATOR: &[u8] = b"|~|";

fn parts(input: &[u8]) -> Vec<&[u8]> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for at in memchr::memmem::find_iter(input, SEPARATOR) {
        parts.push(&input[start..at]);
        start = at + SEPARATOR.len();
    }
    parts.push(&input[start..]);
    parts
}

pub fn pack(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap()
}
