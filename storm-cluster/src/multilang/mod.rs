//! Storm's multilang protocol, from both ends: hosting a child, and being one.

mod frames;
pub(crate) mod host;
mod message;
#[cfg(target_os = "linux")]
pub(crate) mod serve;
#[cfg(test)]
mod tests;
mod values;

pub(crate) const KRYO_REGISTER: &str = "topology.kryo.register";

/// What Storm's JSON parser makes of a list, a map and a long float. Kryo knows none of them.
pub(crate) const JSON_CLASSES: [&str; 3] = [
    "org.apache.storm.shade.net.minidev.json.JSONArray",
    "org.apache.storm.shade.net.minidev.json.JSONObject",
    "java.math.BigDecimal",
];

/// The same before Storm 2.6.
pub(crate) const OLD_JSON_CLASSES: [&str; 3] = [
    "org.apache.storm.shade.org.json.simple.JSONArray",
    "org.apache.storm.shade.org.json.simple.JSONObject",
    "java.math.BigDecimal",
];
