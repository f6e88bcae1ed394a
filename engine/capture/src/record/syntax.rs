//! Reads the tree that the macros write: `(head@line item..)`, where an item is a tree, a word or `"length:text`.
//! A tree with no line has that of the one before it.
//!
//! The text comes from the macros of the same release, so a malformed one is a bug here and panics.

pub(super) struct Node {
    /// The kind of a tree, or the text of a leaf.
    pub head: &'static str,
    pub line: u32,
    pub items: Vec<Node>,
}

impl Node {
    pub fn parse(mut text: &'static str) -> Node {
        Node::take(&mut text, &mut 0)
    }

    fn take(text: &mut &'static str, line: &mut u32) -> Node {
        *text = text.trim_start_matches(' ');
        if let Some(rest) = text.strip_prefix('"') {
            let (length, rest) = rest.split_once(':').expect("a length");
            let head;
            (head, *text) = rest.split_at(length.parse().expect("a length"));
            return Node { head, line: 0, items: Vec::new() };
        }
        let Some(rest) = text.strip_prefix('(') else {
            let head;
            (head, *text) = text.split_at(text.find([' ', '(', ')', '@']).unwrap_or(text.len()));
            return Node { head, line: 0, items: Vec::new() };
        };
        *text = rest;
        let mut node = Node::take(text, line);
        if let Some(rest) = text.strip_prefix('@') {
            *text = rest;
            *line = Node::take(text, line).number() as u32;
        }
        node.line = *line;
        while !text.starts_with(')') {
            node.items.push(Node::take(text, line));
        }
        *text = &text[1..];
        node
    }

    pub fn number(&self) -> u64 {
        self.head.parse().expect("a number")
    }

    pub fn position(&self) -> usize {
        self.number() as usize
    }

    /// `None` for the leaf `_`, which stands for a part that is absent.
    pub fn present(&self) -> Option<&Node> {
        (self.head != "_").then_some(self)
    }

    pub fn contains(&self, head: &str) -> bool {
        self.line != 0 && (self.head == head || self.items.iter().any(|item| item.contains(head)))
    }
}

impl std::ops::Index<usize> for Node {
    type Output = Node;

    fn index(&self, index: usize) -> &Node {
        &self.items[index]
    }
}
