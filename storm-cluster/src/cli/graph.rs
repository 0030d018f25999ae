//! Drawings of a topology. Nodes go by number, so that ids appear in quoted labels only.

use storm_core::Topology;
use storm_core::internal::{ComponentSpec, Grouping, Role};

use super::table::printable;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum GraphFormat {
    #[default]
    Mermaid,
    Dot,
}

struct Edge {
    from: usize,
    to: usize,
    label: String,
}

pub(super) fn draw(topology: &Topology, format: GraphFormat) -> Vec<String> {
    let shown = topology
        .graph()
        .checkpoint_coordinator()
        .unwrap_or(usize::MAX);
    let nodes = topology.components().iter().take(shown).enumerate();
    let edges = edges(topology.components()).into_iter();
    let mut lines = Vec::new();
    match format {
        GraphFormat::Mermaid => {
            lines.push("flowchart LR".to_owned());
            lines.extend(nodes.map(|(n, node)| {
                let label = mermaid_text(&node.id)
                    + &parallelism(node)
                    + &operators(node)
                        .map_or_else(String::new, |it| format!("<br>{}", mermaid_text(&it)));
                match node.role {
                    Role::Spout => format!("    n{n}([\"{label}\"])"),
                    Role::Bolt => format!("    n{n}[\"{label}\"]"),
                }
            }));
            lines.extend(edges.map(|Edge { from, to, label }| {
                format!("    n{from} -->|\"{}\"| n{to}", mermaid_text(&label))
            }));
        }
        GraphFormat::Dot => {
            lines.extend(["digraph topology {", "    rankdir=LR;"].map(String::from));
            lines.extend(nodes.map(|(n, node)| {
                let label = dot_text(&node.id)
                    + &parallelism(node)
                    + &operators(node)
                        .map_or_else(String::new, |it| format!("\\n{}", dot_text(&it)));
                let shape = match node.role {
                    Role::Spout => "ellipse",
                    Role::Bolt => "box",
                };
                format!("    n{n} [label=\"{label}\", shape={shape}];")
            }));
            lines.extend(edges.map(|Edge { from, to, label }| {
                format!("    n{from} -> n{to} [label=\"{}\"];", dot_text(&label))
            }));
            lines.push("}".to_owned());
        }
    }
    lines
}

fn parallelism(component: &ComponentSpec) -> String {
    match component.parallelism {
        1 => String::new(),
        executors => format!(" ×{executors}"),
    }
}

/// The stream operators that are fused in a component.
fn operators(component: &ComponentSpec) -> Option<String> {
    (!component.operators().is_empty()).then(|| component.operators().join(", "))
}

fn edges(components: &[ComponentSpec]) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (to, bolt) in components.iter().enumerate() {
        for input in &bolt.inputs {
            let from = input.source;
            let label = match &*components[from].streams[input.stream].id {
                "default" => grouping(&input.grouping),
                stream => format!("{stream}, {}", grouping(&input.grouping)),
            };
            edges.push(Edge { from, to, label });
        }
    }
    edges
}

fn grouping(grouping: &Grouping) -> String {
    match grouping {
        Grouping::Fields(fields) => format!("by {}", fields.join(", ")),
        Grouping::PartialKey(fields) => format!("partly by {}", fields.join(", ")),
        Grouping::LocalOrShuffle => "local or shuffle".to_owned(),
        one_word => format!("{one_word:?}").to_lowercase(),
    }
}

/// Escapes a label as entity codes, since Mermaid would read HTML, Markdown, icons and formulas in
/// it.
fn mermaid_text(text: &str) -> String {
    let mut escaped = String::new();
    let mut follows_word = false;
    for character in printable(text).chars() {
        match character {
            ' ' | ',' => escaped.push(character),
            '-' | '_' if follows_word => escaped.push(character),
            _ if character.is_alphanumeric() => escaped.push(character),
            _ => escaped += &format!("#{};", u32::from(character)),
        }
        follows_word = character.is_alphanumeric();
    }
    escaped
}

fn dot_text(text: &str) -> String {
    (printable(text).replace('\\', "\\\\"))
        .replace('"', "\\\"")
        .replace('&', "&amp;")
}

#[cfg(test)]
mod tests {
    use storm_core::prelude::*;

    use super::*;

    #[derive(Clone, Tuple)]
    struct Word {
        text: String,
    }

    #[bolt]
    async fn sink(_word: Word) {}

    fn drawing(format: GraphFormat) -> String {
        let mut t = TopologyBuilder::new();
        let words = t.spout_iter("my-words", Vec::<Word>::new()).output();
        let hostile = t.bolt("\"]; <b>\\N&\n", sink()).parallelism(2);
        hostile.fields(&words, Word::TEXT);
        draw(&t.build().unwrap(), format).join("\n")
    }

    #[test]
    fn ids_stay_text_in_mermaid() {
        let expected = r##"flowchart LR
    n0(["my-words"])
    n1["#34;#93;#59; #60;b#62;#92;N#38;#92;n ×2"]
    n0 -->|"by text"| n1"##;
        assert_eq!(drawing(GraphFormat::Mermaid), expected);
    }

    #[test]
    fn a_component_lists_the_operators_that_are_fused_in_it() {
        let mut t = TopologyBuilder::new();
        let odd = t
            .stream("numbers", 0..9_u32)
            .filter(|n| n % 2 == 1)
            .named("odd");
        odd.key_by(|n| n % 3)
            .count()
            .map(|(_, count)| count)
            .print();
        let expected = r#"flowchart LR
    n0(["numbers"])
    n1["odd<br>odd, key_by, combine"]
    n2["count-2<br>count, map, print"]
    n0 -->|"forward"| n1
    n1 -->|"by key"| n2"#;
        assert_eq!(
            draw(&t.build().unwrap(), GraphFormat::Mermaid).join("\n"),
            expected
        );
    }

    #[test]
    fn ids_stay_text_in_dot() {
        let expected = r#"digraph topology {
    rankdir=LR;
    n0 [label="my-words", shape=ellipse];
    n1 [label="\"]; <b>\\N&amp;\\n ×2", shape=box];
    n0 -> n1 [label="by text"];
}"#;
        assert_eq!(drawing(GraphFormat::Dot), expected);
    }
}
