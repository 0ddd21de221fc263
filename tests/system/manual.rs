//! The manual holds together. Its samples themselves run as doctests.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages_in(folder: &str) -> Vec<(PathBuf, String)> {
    let files =
        fs::read_dir(Path::new(ROOT).join(folder)).unwrap().map(|file| file.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars();
    let kept = kept.filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_page_is_listed_and_its_samples_are_compiled() {
    let (readme, compiled) = (include_str!("../../README.md"), include_str!("../../src/manual.rs"));
    for (path, text) in pages_in("docs") {
        let name = format!("docs/{}", path.file_name().unwrap().display());
        assert!(readme.contains(&format!("]({name}) |")), "the README does not list {name}");
        assert!(!text.contains("```rust") || compiled.contains(&name), "{name} is not compiled");
        assert!(!text.contains("```rust,ignore"), "{name} has a sample that is not compiled");
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in [pages_in("."), pages_in("docs")].concat() {
        for target in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            if target.starts_with("https://") {
                continue;
            }
            let (file, heading) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = heading.is_empty() || fs::read_to_string(&file).is_ok_and(has_heading);
            assert!(file.exists() && is_there, "{} links to {target}", path.display());
        }
    }
}
