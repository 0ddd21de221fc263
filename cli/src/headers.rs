//! The option `--header`.

use crate::files;

/// The names and values in these options, each of which is `Name: value` or `@FILE`.
pub fn read(options: &[String]) -> Result<Vec<(String, String)>, String> {
    let mut lines = Vec::new();
    for option in options {
        match option.strip_prefix('@') {
            None => lines.push(option.clone()),
            Some(path) => {
                let text = files::text(path)?;
                lines.extend(text.lines().filter(|line| !line.trim().is_empty()).map(Into::into));
            }
        }
    }
    let split = |line: &String| {
        // The text is not repeated, as it may be a credential.
        let (name, value) =
            line.split_once(':').ok_or("a --header needs a colon, as in 'Name: value'")?;
        Ok((name.trim().into(), value.trim().into()))
    };
    lines.iter().map(split).collect()
}
