//! Reads text as nested lists of words.

use crate::Error;

/// Parsing, evaluating and compiling all recurse on the tree.
const MAXIMUM_NESTING: usize = 100;

pub struct Form<'s> {
    pub line: u32,
    pub kind: Kind<'s>,
}

pub enum Kind<'s> {
    Word(&'s str),
    List(Vec<Form<'s>>),
}

pub fn read(source: &str) -> Result<Vec<Form<'_>>, Error> {
    // The lists that are still open: the line of each, and the forms that came before it.
    let (mut open, mut forms) = (Vec::new(), Vec::new());
    for (line, text) in (1..).zip(source.lines()) {
        let mut rest = text.split(';').next().unwrap_or_default().trim_start();
        while !rest.is_empty() {
            let ends_word = |character: char| character.is_whitespace() || "()".contains(character);
            let (token, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()).max(1));
            rest = after.trim_start();
            match token {
                "(" if open.len() == MAXIMUM_NESTING => {
                    return Err(Error::new(
                        line,
                        format!("lists nest more than {MAXIMUM_NESTING} deep"),
                    ));
                }
                "(" => open.push((line, std::mem::take(&mut forms))),
                ")" => {
                    let (line, outer) =
                        open.pop().ok_or_else(|| Error::new(line, "this `)` closes nothing"))?;
                    let list = std::mem::replace(&mut forms, outer);
                    forms.push(Form { line, kind: Kind::List(list) });
                }
                word => forms.push(Form { line, kind: Kind::Word(word) }),
            }
        }
    }
    open.pop().map_or(Ok(forms), |(line, _)| Err(Error::new(line, "this `(` is never closed")))
}
