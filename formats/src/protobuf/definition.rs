//! From `.proto` text to descriptors, and from those to columns.

use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use protox::{
    Compiler, Error,
    file::{File, FileResolver, GoogleFileResolver},
};
use weir_crds::{Column, ColumnType, Diagnostic, did_you_mean};

use crate::record::MAX_DEPTH;

const MAIN: &str = "definition.proto";
/// How far messages within messages are spread into columns of their own.
const SPREAD_DEPTH: usize = 4;
const MAX_FIELDS: usize = 4096;

/// One `.proto` file.
#[derive(Clone)]
pub enum Source {
    Text(String),
    /// A `FileDescriptorProto`.
    Compiled(Vec<u8>),
}

pub struct Definition(FileDescriptor);

struct Files(Vec<(String, Source)>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        match self.0.iter().find(|(known, _)| known == name).map(|(_, source)| source) {
            _ if let Ok(file) = GoogleFileResolver::new().open_file(name) => Ok(file),
            Some(Source::Text(text)) => parse(name, text),
            Some(Source::Compiled(bytes)) => {
                let file = File::decode_file_descriptor_proto(&bytes[..]).map_err(Error::new)?;
                let mut file = file.file_descriptor_proto().clone();
                file.name = Some(name.into());
                Ok(File::from_file_descriptor_proto(file))
            }
            None => Err(Error::file_not_found(name)),
        }
    }
}

fn parse(name: &str, text: &str) -> Result<File, Error> {
    if is_too_deep(text) {
        return Err(Error::new(format!("it is nested more than {} deep", MAX_DEPTH / 4)));
    }
    File::from_source(name, &Definition::with_syntax(text))
}

/// The parser recurses.
fn is_too_deep(text: &str) -> bool {
    let step = |depth: &mut usize, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    };
    text.bytes().scan(0, step).any(|depth| depth > MAX_DEPTH / 4)
}

impl Definition {
    /// With no `syntax` line a file is proto2 by the rules; but one whose fields have no labels can only mean proto3.
    pub fn with_syntax(text: &str) -> String {
        let has_syntax = text.match_indices("syntax").any(|(at, word)| {
            text[at + word.len()..]
                .trim_start()
                .strip_prefix('=')
                .is_some_and(|rest| rest.trim_start().starts_with(['"', '\'']))
        });
        let is_proto2 = || {
            text.lines().any(|line| line.trim_start().starts_with("required "))
                || (!is_too_deep(text) && File::from_source(MAIN, text).is_ok())
        };
        if has_syntax || is_proto2() { text.into() } else { format!("syntax = \"proto3\"; {text}") }
    }

    /// `imports` are by the names that they are imported under.
    pub fn compile(main: Source, mut imports: Vec<(String, Source)>) -> Result<Self, String> {
        imports.push((MAIN.into(), main));
        let mut compiler = Compiler::with_file_resolver(Files(imports));
        // Only the debug form says where the fault is.
        compiler.open_file(MAIN).map_err(|error| format!("{error:?}").replace(&format!("{MAIN}:"), "line "))?;
        compiler.descriptor_pool().get_file_by_name(MAIN).map(Self).ok_or_else(|| "it is empty".into())
    }

    /// The message that a node's options name, and the way to it among the file's messages.
    pub fn message(text: &str, name: &str) -> Result<(Vec<i64>, MessageDescriptor), Diagnostic> {
        let compiled = Self::compile(Source::Text(text.into()), Vec::new());
        let all = compiled.map_err(|fault| Diagnostic::new("definition", fault))?.messages();
        let named = |name_of: fn(&MessageDescriptor) -> &str| all.iter().filter(move |(_, it)| name_of(it) == name);
        let found = named(MessageDescriptor::full_name).next();
        match (found, &named(MessageDescriptor::name).collect::<Vec<_>>()[..]) {
            (Some(found), _) | (_, &[found]) => Ok(found.clone()),
            _ => {
                let hint = did_you_mean(name, all.iter().map(|(_, message)| message.full_name()));
                Err(Diagnostic::new("message", format!("the definition has no one message `{name}`{hint}")))
            }
        }
    }

    /// Each message, with its number in the file and in each message that it is declared within.
    pub fn messages(&self) -> Vec<(Vec<i64>, MessageDescriptor)> {
        let mut all: Vec<_> = self.0.messages().zip(0..).map(|(message, number)| (vec![number], message)).collect();
        let mut next = 0;
        while let Some((path, parent)) = all.get(next).cloned() {
            all.extend(
                parent.child_messages().zip(0..).map(|(child, number)| ([&path[..], &[number]].concat(), child)),
            );
            next += 1;
        }
        all
    }
}

/// A message of Google's that stands for one value.
#[derive(Clone, Debug)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Wrapper(Kind),
}

impl WellKnown {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        match message.full_name().strip_prefix("google.protobuf.")? {
            "Timestamp" => Some(Self::Timestamp),
            "Duration" => Some(Self::Duration),
            _ if message.parent_file().name().ends_with("wrappers.proto") => {
                Some(Self::Wrapper(message.get_field(1)?.kind()))
            }
            _ => None,
        }
    }
}

/// `None` for a message with fields of its own.
pub fn column_type(kind: &Kind) -> Option<ColumnType> {
    Some(match kind {
        Kind::Double => ColumnType::Float,
        Kind::Float => ColumnType::Real,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => ColumnType::Int,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => ColumnType::Long,
        Kind::Uint64 | Kind::Fixed64 => ColumnType::Decimal { precision: 20, scale: 0 },
        Kind::Bool => ColumnType::Boolean,
        Kind::String => ColumnType::String,
        Kind::Bytes => ColumnType::Binary,
        Kind::Enum(_) => ColumnType::Symbol,
        Kind::Message(message) => match WellKnown::of(message)? {
            WellKnown::Timestamp => ColumnType::Timestamp,
            WellKnown::Duration => ColumnType::Timespan,
            WellKnown::Wrapper(kind) => column_type(&kind)?,
        },
    })
}

/// Each field that is not spread into its own, as the fields that lead to it.
pub fn leaves(message: &MessageDescriptor) -> Vec<Vec<FieldDescriptor>> {
    fn add(message: &MessageDescriptor, above: &[FieldDescriptor], found: &mut Vec<Vec<FieldDescriptor>>) {
        for field in message.fields() {
            let (kind, path) = (field.kind(), [above, std::slice::from_ref(&field)].concat());
            let is_spread =
                !field.is_list() && !field.is_map() && path.len() < SPREAD_DEPTH && found.len() < MAX_FIELDS;
            match kind.as_message().filter(|_| is_spread && column_type(&kind).is_none()) {
                Some(inner) => add(inner, &path, found),
                None => found.push(path),
            }
        }
    }
    let mut found = Vec::new();
    add(message, &[], &mut found);
    found
}

pub fn path_name(path: &[FieldDescriptor]) -> String {
    path.iter().map(FieldDescriptor::name).collect::<Vec<_>>().join(".")
}

/// What has no column type of its own is JSON text.
pub fn fields_as_columns(message: &MessageDescriptor) -> Vec<Column> {
    let column = |path: Vec<FieldDescriptor>| {
        let kind = match path.last().map(|field| (column_type(&field.kind()), field.is_list())) {
            Some((Some(kind), false)) => kind,
            Some((Some(kind), true)) if kind != ColumnType::Binary => ColumnType::List(kind.into()),
            _ => ColumnType::String,
        };
        Column::new(path_name(&path), kind)
    };
    leaves(message).into_iter().map(column).collect()
}
