//! Every kind of node, and what its options say of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::*;

/// Each line gives a kind's key in a manifest, its place in a graph, and its options. Editors show kinds in these groups.
macro_rules! kinds {
    ($($group:literal { $($(#[$doc:meta])* $key:literal: $role:ident $kind:ident($options:ty),)* })*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub enum NodeKind {
            $($($(#[$doc])* #[serde(rename = $key)] $kind($options),)*)*
        }

        impl NodeKind {
            /// Each kind's key, group and role.
            pub(crate) const ALL: &[(&str, &str, Role)] = &[$($(($key, $group, Role::$role),)*)*];

            pub fn describe(&self) -> (&'static str, Role) {
                match self {
                    $($(Self::$kind(_) => ($key, Role::$role),)*)*
                }
            }
        }
    };
}

kinds! {
    "Readers" {
        /// Reads files from a disk, each one once, in name order.
        "readFiles": Reader ReadFiles(ReadFiles),
        /// Reads objects from Amazon S3 or a compatible server, as `readFiles` reads files.
        "readS3": Reader ReadS3(ReadS3),
        /// Reads objects from Google Cloud Storage, as `readFiles` reads files.
        "readGcs": Reader ReadGcs(ReadGcs),
        /// Reads blobs from Azure Storage, under `az://` or `ms://`, as `readFiles` reads files.
        "readAzure": Reader ReadAzure(ReadAzure),
        /// Reads Parquet files from a disk or any bucket, as `readFiles` reads files. It needs no decoder.
        "readParquet": Reader ReadParquet(Box<ReadParquet>),
        /// Reads a Kafka topic, exactly once. With a `registry` it decodes each message by its schema, and needs no decoder.
        "readKafka": Reader ReadKafka(Box<ReadKafka>),
        /// Reads an MQTT topic, at least once.
        "readMqtt": Reader ReadMqtt(ReadMqtt),
        /// Reads the body of an HTTP answer, each time that it is triggered.
        "readHttp": Reader ReadHttp(Box<ReadHttp>),
        /// Reads the rows of a PostgreSQL query, each time that it is triggered.
        "readPostgres": Reader ReadPostgres(Box<ReadSql>),
        /// Reads the rows of a SQL Server query, each time that it is triggered.
        "readSqlServer": Reader ReadSqlServer(Box<ReadSql>),
        /// Reads the answer to a query of a database, each time that it is triggered.
        "readDatabase": Reader ReadDatabase(Box<ReadDatabase>),
        /// Makes rows with SQL or Python, each time that it is triggered.
        "readExpression": Reader ReadExpression(ReadExpression),
        /// Reads the files that are posted to it.
        "readUpload": Reader ReadUpload(ReadUpload),
        /// Reads the rows that are sent to it by Arrow Flight, kdb+ IPC or `weir.publish`.
        "readCallback": Reader ReadCallback(ReadCallback),
        /// Subscribes to a kdb+ tickerplant, whose end of day rolls the unit.
        "readTickerplant": Reader ReadTickerplant(ReadTickerplant),
        /// Reads what other pipelines write with `writeStream`, in order.
        "readStream": Reader ReadStream(ReadStream),
    }
    "Decoders" {
        /// Decodes delimited text. Before `applySchema` or `writeDatabase` it parses straight into their types.
        "decodeCsv": Decoder DecodeCsv(DecodeCsv),
        /// Decodes JSON: one document, an array of objects, or one a line.
        "decodeJson": Decoder DecodeJson(DecodeJson),
        /// Decodes Protocol Buffers.
        "decodeProtobuf": Decoder DecodeProtobuf(DecodeProtobuf),
        /// Decodes Avro: container files, or messages of one schema.
        "decodeAvro": Decoder DecodeAvro(DecodeAvro),
        /// Decodes Parquet.
        "decodeParquet": Decoder DecodeParquet(DecodeColumns),
        /// Decodes Arrow's IPC streams and files.
        "decodeArrow": Decoder DecodeArrow(DecodeColumns),
        /// Decodes pcap and pcapng, a row for each packet.
        "decodePcap": Decoder DecodePcap(DecodePcap),
        /// Inflates every member of a gzip file or message, for the decoder that follows.
        "decodeGzip": Decoder DecodeGzip(DecodeGzip),
    }
    "Functions" {
        /// Computes columns with SQL expressions, or changes each batch with Python.
        "map": Transform Map(Map),
        /// Keeps the rows that meet a condition.
        "filter": Transform Filter(Filter),
        /// Runs a query over each batch; after a window, that is a whole window.
        "sql": Transform Sql(Sql),
        /// Runs Python that keeps state between batches.
        "apply": Transform Apply(Apply),
        /// Adds to each row of its first input the columns of the rows that match in its second.
        "merge": Transform Merge(Box<Merge>),
        /// Passes on the rows of all its inputs, which must have the same columns.
        "union": Transform Union(NoOptions),
        /// Passes rows on to each node that names it in `inputs`, as any node can.
        "split": Transform Split(NoOptions),
        /// Sets the default `groupBy` of the nodes after it.
        "keyBy": Transform KeyBy(KeyBy),
        /// Aggregates each batch; after a window, that is a whole window.
        "reduce": Transform Reduce(Aggregates),
        /// Aggregates all rows so far. After each batch, it gives a row for each group in that batch.
        "accumulate": Transform Accumulate(Aggregates),
        /// Adds to each row aggregates of its group's last rows.
        "rolling": Transform Rolling(Rolling),
    }
    "Windows" {
        /// Gathers rows by their times, into windows that follow one another.
        "tumblingWindow": Transform TumblingWindow(TumblingWindow),
        /// Gathers rows by their times, into windows that overlap.
        "slidingWindow": Transform SlidingWindow(SlidingWindow),
        /// Gathers each group's rows until there is a gap in their times.
        "sessionWindow": Transform SessionWindow(SessionWindow),
        /// Gathers a number of each group's rows.
        "countWindow": Transform CountWindow(CountWindow),
        /// Gathers the rows that arrive in each period.
        "timerWindow": Transform TimerWindow(TimerWindow),
        /// Gathers all rows, until the input ends or a term with `statePerTerm` does.
        "globalWindow": Transform GlobalWindow(GlobalWindow),
    }
    "Transforms" {
        /// Picks columns by name and converts them to their types.
        "applySchema": Transform ApplySchema(ApplySchema),
        /// Renames columns.
        "renameColumns": Transform RenameColumns(RenameColumns),
        /// Fills nulls with given values, or with those of other rows.
        "fill": Transform Fill(FillNulls),
        /// Replaces nulls with a median, or with given values.
        "replaceNull": Transform ReplaceNull(ReplaceNull),
        /// Replaces infinities. One that comes before any finite value is a bad record.
        "replaceInfinity": Transform ReplaceInfinity(ReplaceInfinity),
        /// Adds the parts of dates and times: year, quarter, month, day, dayOfWeek (Sunday is 0), hour, minute and second.
        "timeSplit": Transform TimeSplit(TimeSplit),
        /// Drops rows that are the same as an earlier one.
        "deduplicate": Transform Deduplicate(Deduplicate),
    }
    "Strings" {
        /// Makes text upper case.
        "toUppercase": Transform ToUppercase(TextColumns),
        /// Makes text lower case.
        "toLowercase": Transform ToLowercase(TextColumns),
        /// Removes the white space around text.
        "trim": Transform Trim(TextColumns),
        /// Replaces every match within text.
        "replaceText": Transform ReplaceText(ReplaceText),
        /// Splits text at a separator.
        "splitText": Transform SplitText(SplitText),
        /// Takes parts of text by a regular expression.
        "extractText": Transform ExtractText(ExtractText),
    }
    "Statistics" {
        /// Gives statistics of columns: for each window after a window, and otherwise for all rows.
        "describe": Transform Describe(Describe),
        /// A simple moving average: the mean of a column over each group's last rows. Nulls, NaNs and infinities count as rows, not as values.
        "sma": Transform Sma(Sma),
        /// An exponential moving average, which starts at a group's first value. Nulls, NaNs and infinities leave it as it is.
        "ema": Transform Ema(Ema),
        /// A moving average in which each value weighs as much as the time until its group's next row.
        "twa": Transform Twa(Twa),
    }
    "Machine learning" {
        /// Scales columns by their mean and standard deviation so far.
        "standardize": Transform Standardize(Scale),
        /// Scales columns to lie from 0 to 1, by their lowest and highest values so far.
        "minMaxScale": Transform MinMaxScale(Scale),
        /// Adds a 0 or 1 for each category of a column.
        "oneHot": Transform OneHot(OneHot),
        /// Replaces categories with numbers.
        "labelEncode": Transform LabelEncode(LabelEncode),
        /// Hashes columns into a list of numbers.
        "featureHash": Transform FeatureHash(FeatureHash),
        /// Empties the columns that never change.
        "dropConstant": Transform DropConstant(DropConstant),
        /// Predicts a number for each row by least squares, and then learns from that row.
        "linearRegression": Transform LinearRegression(Regression),
        /// Predicts a boolean for each row, with its probability as in `prediction_probability`, and then learns from that row.
        "logisticRegression": Transform LogisticRegression(Regression),
        /// Gives each row the number of its nearest cluster, and moves that cluster toward it.
        "sequentialKMeans": Transform SequentialKMeans(SequentialKMeans),
        /// Runs an ONNX model on each row.
        "predict": Transform Predict(Box<Predict>),
        /// Measures predictions against true values.
        "score": Transform Score(Score),
    }
    "Encoders" {
        /// Makes each row a line of delimited text.
        "encodeCsv": Encoder EncodeCsv(EncodeCsv),
        /// Makes each row a JSON object.
        "encodeJson": Encoder EncodeJson(EncodeJson),
        /// Makes each row a Protocol Buffers message.
        "encodeProtobuf": Encoder EncodeProtobuf(EncodeProtobuf),
        /// Makes batches of rows into Arrow IPC streams.
        "encodeArrow": Encoder EncodeArrow(EncodeArrow),
    }
    "Writers" {
        /// Writes rows to a table, exactly once.
        "writeDatabase": Writer WriteDatabase(WriteDatabase),
        /// Writes an encoder's messages to a Kafka topic, exactly once for readers at `read_committed`.
        "writeKafka": Writer WriteKafka(Box<WriteKafka>),
        /// Writes an encoder's messages, or rows as Parquet, to files in a folder, exactly once.
        "writeFiles": Writer WriteFiles(Box<WriteFiles>),
        /// Writes rows to a stream for other pipelines, exactly once.
        "writeStream": Writer WriteStream(WriteStream),
        /// Writes rows to a PostgreSQL table, exactly once.
        "writePostgres": Writer WritePostgres(WritePostgres),
        /// Sends rows to a kdb+ process, at least once.
        "writeKdb": Writer WriteKdb(WriteKdb),
        /// Sends an encoder's messages in HTTP requests, at least once.
        "writeHttp": Writer WriteHttp(Box<WriteHttp>),
        /// Shows rows as JSON to WebSocket clients, as they pass. A slow client is disconnected.
        "writeSubscriber": Writer WriteSubscriber(WriteSubscriber),
        /// Prints rows as JSON, as they pass.
        "writeConsole": Writer WriteConsole(WriteConsole),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader,
    Decoder,
    Transform,
    Encoder,
    Writer,
}

/// What passes from one node to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Bytes,
    Rows,
    Encoded,
}

impl NodeKind {
    pub fn role(&self) -> Role {
        self.describe().1
    }

    pub fn options(&self) -> Value {
        json!(self)[self.describe().0].take()
    }

    /// The value of an option that several kinds have.
    pub fn option<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.options().get(name)?).ok()
    }

    /// A group of options that several kinds have, if this one does.
    pub fn shared<T: DeserializeOwned + JsonSchema>(&self) -> Option<T> {
        let (mut options, group) = (self.options(), schemars::schema_for!(T).to_value());
        options.as_object_mut()?.retain(|name, _| group["properties"].get(name).is_some());
        T::deserialize(options).ok()
    }

    /// The Secrets that this node's pod must mount.
    pub fn secrets(&self) -> Vec<String> {
        fn within(options: &Value) -> Vec<String> {
            let named = |(key, value): (&String, &Value)| match (key.as_str(), value["name"].as_str()) {
                ("secretRef" | "secretKeyRef", Some(name)) => vec![name.into()],
                _ => within(value),
            };
            options.as_object().into_iter().flatten().flat_map(named).collect()
        }
        within(&self.options())
    }

    /// The port that this node's pod listens on.
    pub fn port(&self) -> Option<u16> {
        if let Self::ReadCallback(options) = self { options.port } else { None }
    }

    /// How many inputs a kind other than a reader may have.
    pub fn arity(key: &str) -> std::ops::RangeInclusive<usize> {
        match key {
            "merge" => 2..=2,
            "union" => 2..=usize::MAX,
            _ => 1..=1,
        }
    }

    pub fn takes(&self) -> Payload {
        match self {
            Self::WriteKafka(_) | Self::WriteHttp(_) => Payload::Encoded,
            _ if self.role() == Role::Decoder => Payload::Bytes,
            _ => Payload::Rows,
        }
    }

    pub fn gives(&self) -> Payload {
        use NodeKind::*;
        match self {
            ReadFiles(_) | ReadS3(_) | ReadGcs(_) | ReadAzure(_) | ReadHttp(_) | ReadUpload(_) => Payload::Bytes,
            ReadMqtt(_) | DecodeGzip(_) => Payload::Bytes,
            ReadKafka(options) if options.registry.is_none() => Payload::Bytes,
            _ if self.role() == Role::Encoder => Payload::Encoded,
            _ => Payload::Rows,
        }
    }

    /// A reader of text that feeds no decoder gives its lines as rows.
    pub fn gives_lines<'a>(&self, mut takers: impl Iterator<Item = &'a Self>) -> bool {
        self.option("mode") == Some(Mode::Text) && takers.all(|taker| taker.takes() == Payload::Rows)
    }
}
