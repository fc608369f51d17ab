//! Refuses settings that would parse, and then silently match everything or nothing.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::glob::Glob;
use super::resource::ResourcePattern;

/// A section whose entries are all commented out is null in YAML.
pub fn blank_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

pub fn pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Glob>, D::Error> {
    let blank = || D::Error::custom("a pattern is blank; leave its key out to match everything");
    Option::deserialize(from)?.map(Some).ok_or_else(blank)
}

pub fn resource<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ResourcePattern>, D::Error> {
    pattern(from)?.map(|glob| check_resource(glob.pattern())).transpose()
}

pub fn resources<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ResourcePattern>, D::Error> {
    blank_as_default::<_, Vec<String>>(from)?.into_iter().map(check_resource).collect()
}

fn check_resource<E: Error>(pattern: String) -> Result<ResourcePattern, E> {
    if is_made_of(&pattern.to_lowercase(), "-.*?") {
        Ok(pattern.into())
    } else {
        Err(E::custom(format!(
            "{pattern:?} is not a resource; write it as in secrets, cm or deployments.apps"
        )))
    }
}

pub fn namespaces<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names: Vec<String> = blank_as_default(from)?;
    match names.iter().find(|name| !is_made_of(name, "-")) {
        Some(name) => Err(D::Error::custom(format!(
            "{name:?} is not a namespace; this list takes exact names, and only rules take patterns"
        ))),
        None => Ok(names),
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || marks.contains(c))
}
