use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// The line on which each field of a document starts.
#[derive(Clone, Debug, Default)]
pub struct Lines(HashMap<String, usize>);

/// A collection that is being walked, with its path.
enum Open {
    Map { path: String, key: Option<String> },
    List { path: String, items: usize },
}

impl Lines {
    /// The line of `field` or, if it is absent, of the nearest thing that holds it.
    pub fn of(&self, mut field: &str) -> usize {
        loop {
            match self.0.get(field) {
                Some(line) => return *line,
                None if field.is_empty() => return 1,
                None => field = &field[..field.rfind(['.', '[']).unwrap_or(0)],
            }
        }
    }

    /// One for each document that holds a collection.
    pub(super) fn of_documents(text: &str) -> Vec<Self> {
        let (mut documents, mut lines, mut open) = (Vec::new(), Self::default(), Vec::new());
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let line = span.start.line();
            match event {
                Event::Scalar(text, ..) if !open.is_empty() => drop(lines.enter(&mut open, &text, line)),
                Event::Alias(..) => drop(lines.enter(&mut open, "", line)),
                Event::MappingStart(..) => {
                    let path = lines.enter(&mut open, "", line);
                    open.push(Open::Map { path, key: None });
                }
                Event::SequenceStart(..) => {
                    let path = lines.enter(&mut open, "", line);
                    open.push(Open::List { path, items: 0 });
                }
                Event::MappingEnd | Event::SequenceEnd => {
                    open.pop();
                    if open.is_empty() {
                        documents.push(std::mem::take(&mut lines));
                    }
                }
                _ => {}
            }
        }
        documents
    }

    /// Notes the next key or value, and gives its path.
    fn enter(&mut self, open: &mut [Open], text: &str, line: usize) -> String {
        let path = match open.last_mut() {
            None => String::new(),
            Some(Open::List { path, items }) => format!("{path}[{}]", std::mem::replace(items, *items + 1)),
            Some(Open::Map { path, key }) => key.take().unwrap_or_else(|| {
                key.insert(if path.is_empty() { text.into() } else { format!("{path}.{text}") }).clone()
            }),
        };
        self.0.entry(path.clone()).or_insert(line);
        path
    }
}
