//! The child, and the messages that pass to and from it.
//!
//! A message is a length of eight bytes, that much JSON, and then blobs of the lengths in its `sizes`. Calls go over the
//! socket that is the child's standard input, and `weir.publish` over the one that is its standard output.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Child, Command},
    sync::{Mutex, mpsc},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use arrow::{array::RecordBatch, buffer::Buffer, ipc::reader::StreamDecoder};
use serde_json::{Value, json};
use socket2::SockRef;

use super::{Publish, lock};

const RUNNER: &str = include_str!("runner.py");
const MAX_MESSAGE: u64 = 2 << 30;
/// Loading `pyarrow` can take long on a busy machine, whatever calls are allowed.
const START_WITHIN: Duration = Duration::from_secs(120);

pub struct Process {
    child: Mutex<Child>,
    calls: Mutex<UnixStream>,
    timeout: Duration,
}

pub struct Message {
    pub head: Value,
    pub blobs: Vec<Vec<u8>>,
}

impl Message {
    /// Each blob is an Arrow stream.
    pub fn batches(self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for mut bytes in self.blobs.into_iter().map(Buffer::from_vec) {
            let mut decoder = StreamDecoder::new();
            while !bytes.is_empty() {
                batches.extend(decoder.decode(&mut bytes)?);
            }
        }
        Ok(batches)
    }
}

fn send(mut to: &UnixStream, mut head: Value, blobs: &[&[u8]]) -> io::Result<()> {
    head["sizes"] = blobs.iter().map(|blob| blob.len()).collect();
    let head = head.to_string();
    to.write_all(&[&(head.len() as u64).to_le_bytes(), head.as_bytes()].concat())?;
    blobs.iter().try_for_each(|blob| to.write_all(blob))
}

fn receive(mut from: &UnixStream) -> io::Result<Message> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let mut room = MAX_MESSAGE;
    let mut read = |length: u64| {
        room = room.checked_sub(length).ok_or_else(|| io::Error::other("it gave more than 2 GiB at once"))?;
        let mut bytes = Vec::with_capacity(length as usize);
        let is_whole = from.take(length).read_to_end(&mut bytes)? as u64 == length;
        if is_whole { Ok(bytes) } else { Err(io::Error::from(ErrorKind::UnexpectedEof)) }
    };
    let head: Value = serde_json::from_slice(&read(u64::from_le_bytes(length))?)?;
    let blobs =
        head["sizes"].as_array().into_iter().flatten().filter_map(Value::as_u64).map(read).collect::<Result<_, _>>()?;
    Ok(Message { head, blobs })
}

impl Process {
    pub fn start(folder: &Path, timeout: Duration, publish: Publish) -> Result<Self> {
        let ((calls, their_calls), (publishing, their_publishing)) = (UnixStream::pair()?, UnixStream::pair()?);
        // A batch then goes over in one turn, if the system allows as much.
        for end in [&calls, &their_calls] {
            SockRef::from(end).set_send_buffer_size(4 << 20)?;
        }
        let program = std::env::var("WEIR_PYTHON").unwrap_or("python3".into());
        let mut command = Command::new(&program);
        command
            .args(["-u", "-c", RUNNER])
            .current_dir(folder)
            .env_remove("WEIR_TOKEN")
            .stdin(OwnedFd::from(their_calls))
            .stdout(OwnedFd::from(their_publishing))
            // A Ctrl-C is for Weir, which needs its state for a last checkpoint.
            .process_group(0);
        let (started, child) = mpsc::channel();
        // The child asks to be killed when the thread that started it ends, and this one lasts as long as Weir needs it.
        std::thread::spawn(move || {
            drop(started.send(command.spawn()));
            drop(command);
            while let Ok(Message { head, mut blobs }) = receive(&publishing) {
                let (callback, key) =
                    (head["callback"].as_str().unwrap_or_default(), head["key"].as_str().map(Into::into));
                let refusal = publish(callback, key, blobs.pop().unwrap_or_default()).err();
                drop(send(&publishing, json!({"error": refusal}), &[]));
            }
        });
        let child = child
            .recv()?
            .with_context(|| format!("cannot start `{program}`; use the image that has Python, or set WEIR_PYTHON"))?;
        calls.set_read_timeout(Some(START_WITHIN))?;
        let process = Self { child: child.into(), calls: calls.try_clone()?.into(), timeout };
        process.answer(receive(&calls))?;
        calls.set_read_timeout(Some(timeout))?;
        calls.set_write_timeout(Some(timeout))?;
        Ok(process)
    }

    pub fn call(&self, head: Value, blobs: &[&[u8]]) -> Result<Message> {
        let calls = lock(&self.calls);
        self.answer(send(&calls, head, blobs).and_then(|()| receive(&calls)))
    }

    /// An exception leaves the process as it is. After anything else, it cannot be trusted.
    fn answer(&self, received: io::Result<Message>) -> Result<Message> {
        let error = match received {
            Ok(Message { ref head, .. }) if let Some(error) = head["error"].as_str() => bail!("{error}"),
            Ok(message) => return Ok(message),
            Err(error) => error,
        };
        self.kill();
        Err(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                anyhow!(
                    "Python did not answer within the `pythonTimeout` of {:?}, so its process was ended",
                    self.timeout
                )
            }
            ErrorKind::Other => anyhow!("Python's process was ended: {error}"),
            _ => anyhow!("Python's process has ended ({})", lock(&self.child).wait()?),
        })
    }

    pub fn is_alive(&self) -> bool {
        matches!(lock(&self.child).try_wait(), Ok(None))
    }

    pub fn kill(&self) {
        let mut child = lock(&self.child);
        drop(child.kill().and_then(|()| child.wait()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
