//! Seeded comparisons with a plain parser, and of each fast way with the slow one.

use fastrand::Rng;

use super::*;
use crate::Value;
use crate::batch::Selection;
use crate::table::Piece;
use crate::table::text::Dialect;
use crate::table::text::scan::{Stop, Structure};
use crate::table::{Batch, Chunk, Format, Position};

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// The line, the raw fields and the tidiness of each whole record, found a byte at a time.
fn plain_scan(text: &str) -> Vec<(u32, Vec<String>, bool)> {
    let (mut records, mut fields, mut field) = (Vec::new(), Vec::new(), String::new());
    let (mut inside, mut just_closed, mut line, mut first_line) = (false, false, 0, 0);
    let end = if text.is_empty() || text.ends_with(['\n', '\r']) { "" } else { "\n" };
    let mut previous = ' ';
    for next in text.chars().chain(end.chars()) {
        let is_second_half = (std::mem::replace(&mut previous, next), next) == ('\r', '\n');
        line += u32::from(matches!(next, '\n' | '\r') && !is_second_half);
        let toggles = next == '"' && (inside || just_closed || field.is_empty());
        (just_closed, inside) = (toggles && inside, inside != toggles);
        if inside || !matches!(next, ',' | '\n' | '\r') {
            field.push(next);
        } else if !is_second_half {
            fields.push(std::mem::take(&mut field));
            if next != ',' {
                let tidy = fields.iter().all(|field| is_tidy(field));
                records.push((std::mem::replace(&mut first_line, line), std::mem::take(&mut fields), tidy));
            }
        }
    }
    records
}

fn is_tidy(field: &str) -> bool {
    match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.contains([',', '\n', '\r', '"']) && !inner.replace("\"\"", "").contains('"'),
        None => !field.contains('"'),
    }
}

#[test]
fn the_scan_agrees_with_a_plain_parser() {
    let (mut rng, mut structure) = (Rng::with_seed(1), Structure::default());
    let long = "x".repeat(61);
    for _ in 0..10_000 {
        let pieces = [",", ",", "\"", "\"", "\"\"", "\n", "\r", "\r\n", "a", "bcd", "\",\"", &long];
        let text: String = (0..rng.usize(..60)).map(|_| pick(&mut rng, &pieces)).collect();
        structure.scan(text.as_bytes(), Dialect::new(Format::Csv, &TextOptions::default()), true, usize::MAX);
        let found = structure.records.iter().map(|record| {
            let fields = (0..record.fields as usize).map(|field| text[record.field(field, &structure.ends)].to_owned());
            (record.line, fields.collect(), record.tidy)
        });
        assert_eq!(found.collect::<Vec<_>>(), plain_scan(&text), "{text:?}");
    }
}

#[test]
fn to_count_records_and_list_them_later_is_to_scan_them() {
    let (mut rng, mut counted, mut scanned) = (Rng::with_seed(2), Structure::default(), Structure::default());
    let (long, dialect, mut trials) = ("x".repeat(61), Dialect::new(Format::Csv, &TextOptions::default()), 0);
    for _ in 0..5000 {
        let pieces = [",", ",", "\"", "\"\"", "\n", "\r", "\r\n", "a", "bcd", "\",\"", &long];
        let (text, most): (String, _) =
            ((0..rng.usize(..90)).map(|_| pick(&mut rng, &pieces)).collect(), rng.usize(1..20));
        let Some(last) = counted.count(text.as_bytes(), dialect, most) else { continue };
        assert!(counted.record_count() <= most);
        scanned.scan(text.as_bytes(), dialect, false, counted.record_count());
        assert_eq!((counted.len, counted.lines), (scanned.len, scanned.lines), "{text:?}");
        assert_eq!(Some(last), scanned.records.last().map(|record| record.whole(&scanned.ends)), "{text:?}");
        counted.list_counted(&text.as_bytes()[..counted.len]);
        let fields = scanned.records.iter().map(|record| record.fields as usize).sum();
        assert_eq!(
            (&counted.records, &counted.ends[..fields]),
            (&scanned.records, &scanned.ends[..fields]),
            "{text:?}"
        );
        trials += 1;
    }
    assert!(trials > 2000);
    let too_wide = format!("a\nb\n{}\n{long}{long}\n", ",".repeat(crate::table::text::MAX_COLUMNS));
    assert_eq!(counted.count(too_wide.as_bytes(), dialect, usize::MAX), None);
}

/// The values of each record as `csv-core` reads them. It passes over empty lines.
fn csv_core_records(mut text: &[u8], dialect: Dialect) -> Vec<Vec<Vec<u8>>> {
    let mut builder = csv_core::ReaderBuilder::new();
    builder.delimiter(dialect.separator).quoting(dialect.quote.is_some()).quote(dialect.quote.unwrap_or(b'"'));
    let (mut reader, mut buffer) = (builder.build(), vec![0; text.len() + 1]);
    let (mut records, mut fields, mut filled) = (Vec::new(), Vec::new(), 0);
    loop {
        let (result, read, written) = reader.read_field(text, &mut buffer[filled..]);
        (text, filled) = (&text[read..], filled + written);
        match result {
            csv_core::ReadFieldResult::Field { record_end } => {
                fields.push(buffer[..std::mem::take(&mut filled)].to_vec());
                records.extend(record_end.then(|| std::mem::take(&mut fields)));
            }
            csv_core::ReadFieldResult::End => return records,
            _ => assert_eq!(result, csv_core::ReadFieldResult::InputEmpty),
        }
    }
}

#[test]
fn the_scan_finds_the_records_and_fields_that_csv_core_finds() {
    let (mut rng, mut structure) = (Rng::with_seed(6), Structure::default());
    let long = "x".repeat(61);
    for _ in 0..3000 {
        let (separator, quote) = (rng.choice(*b",;\t").unwrap(), rng.choice([Some(b'"'), Some(b'\''), None]).unwrap());
        let dialect = Dialect { separator, quote, ..Dialect::LINES };
        let pieces =
            [",", ";", "\t", "\"", "'", "\"\"", "''", "\n", "\r", "\r\n", "a", " ", "é", "\",\"", "';'", &long];
        let text: Vec<u8> = (0..rng.usize(..60)).flat_map(|_| pick(&mut rng, &pieces).bytes()).collect();
        let stop = structure.scan(&text, dialect, true, usize::MAX);
        // The scan leaves quotes in place, so each field that it finds is unquoted on its own.
        let value = |field: &[u8]| match &csv_core_records(field, dialect)[..] {
            [] => Vec::new(),
            [fields] if fields.len() == 1 => fields[0].clone(),
            several => panic!("one field of the scan is {several:?}"),
        };
        let records = structure.records.iter().filter(|record| !record.whole(&structure.ends).is_empty());
        let found: Vec<Vec<Vec<u8>>> = records
            .map(|record| {
                (0..record.fields as usize).map(|field| value(&text[record.field(field, &structure.ends)])).collect()
            })
            .collect();
        let mut expected = csv_core_records(&text, dialect);
        // `csv-core` ends an unclosed quote at the end of the text, where lkp reports an error.
        if stop == Stop::InQuotes {
            expected.pop();
        }
        assert_eq!(found, expected, "{:?}", String::from_utf8_lossy(&text));
    }
}

#[test]
fn spaces_before_a_quote_change_no_value_in_a_padded_file() {
    let mut rng = Rng::with_seed(7);
    for _ in 0..200 {
        let (mut clean, mut padded) = ("a,b\n".to_owned(), "a , b\n".to_owned());
        for end in [",", "\n"].repeat(rng.usize(1..10)) {
            let field = pick(&mut rng, &["x", "5\" nail", "\"a, b\"", "\" a\"\"\n, \"", ""]);
            clean += &format!("{field}{end}");
            padded += &format!("{}{field}{}{end}", " ".repeat(rng.usize(..140)), " ".repeat(rng.usize(..3)));
        }
        assert_eq!(csv(&padded, "").lines(), csv(&clean, "").lines(), "{padded:?}");
    }
}

/// Rows of every spelling, with some that are blank or bad.
fn messy_text(rng: &mut Rng) -> String {
    let strings =
        ["", "a", "plain text", "\"a\"", "\"\"", "\"a,b\"", "\"a\"\"b\"", "5\" nail", "\"a\r\nb\"", "\"a,\" ", " é"];
    let ints = ["", "1", "-25", "0", "-0", "007", " 3", "\"4\"", " ", "x"];
    let decimals = ["", "1.50", "1.5", "-0.00", "0.25", ".25", "\"1,000.00\""];
    let mut text = "s,i,d,t\n".to_owned();
    for _ in 0..rng.usize(..25) {
        let fields = [&strings[..], &ints, &decimals, &strings].map(|choices| pick(rng, choices));
        text += &fields[..rng.usize(..40).min(4)].join(",");
        text += pick(rng, &["\n", "\n", "\r\n", "\r"]);
    }
    text + pick(rng, &["", "last,1,2.00,\"x,\""])
}

const MESSY_TYPES: &str = "i int; d decimal(6,2)";

/// Every row with its line, and the position behind each chunk with the number of records before it.
fn read(reader: &mut dyn Reader, records: usize, bytes: usize) -> (Vec<String>, Vec<(usize, usize, Position)>) {
    let decoder = reader.decoder(&[true; 4]);
    let (mut chunk, mut batch, mut rows) = (Chunk::default(), Batch::default(), Vec::new());
    let (mut positions, mut count) = (vec![(0, 0, reader.position())], 0);
    while reader.next(&mut chunk, records, bytes).unwrap() {
        assert!((1..=records).contains(&chunk.records));
        count += chunk.records;
        decoder.decode(&mut chunk, &mut batch).unwrap();
        let values = |row| [0, 1, 2, 3].map(|column| batch.get(row, column));
        rows.extend((0..batch.len()).map(|row| format!("{} {} {:?}", batch.file, batch.line(row), values(row))));
        positions.push((count, rows.len(), reader.position()));
    }
    positions.push((count, rows.len(), reader.position()));
    (rows, positions)
}

#[test]
fn rows_and_positions_do_not_depend_on_chunk_sizes_and_any_position_resumes() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..25 {
        let table = csv(messy_text(&mut rng), MESSY_TYPES).and("2.csv", "").and("3.csv", messy_text(&mut rng));
        let (rows, positions) = read(&mut *table.open().unwrap(), 1, 1);
        let end = &positions.last().unwrap().2;
        assert_eq!(end.finished.len(), 3);
        for _ in 0..5 {
            let (again, mut some) = read(&mut *table.open().unwrap(), rng.usize(1..30), rng.usize(1..400));
            assert_eq!((&again, &some.pop().unwrap().2), (&rows, end));
            assert!(some.iter().all(|position| *position == positions[position.0]));
        }
        for (_, done, position) in &positions {
            let mut reader = table.open().unwrap();
            assert!(reader.resume(position).unwrap());
            assert_eq!(read(&mut *reader, 100, 1000).0, rows[*done..]);
            assert_eq!(reader.position(), *end);
        }
    }
}

#[test]
fn a_resume_allows_changes_behind_its_position_only() {
    let after_two_rows = |text| {
        let mut reader = csv(text, "").open().unwrap();
        samples::take(&mut *reader, &[true], 2).unwrap();
        reader.position()
    };
    let resumed = |text, position| {
        let table = csv(text, "");
        let mut reader = table.open().unwrap();
        (reader.resume(position).unwrap(), samples::lines(&samples::read_all(&mut *reader).unwrap()).join(" "))
    };
    let (middle, unended) = (after_two_rows("a\n1\n2\nbad\n"), after_two_rows("a\n1\n2"));
    assert_eq!(resumed("a\n1\n2\n3\n4\n", &middle), (true, "3 4".into()));
    assert_eq!(resumed("a\n9\n2\n3\n", &middle), (false, "9 2 3".into()));
    assert_eq!(resumed("a\n1\n", &middle), (false, "1".into()));
    assert_eq!(resumed("a\n1\n23\n", &unended), (false, "1 23".into()));
}

#[test]
fn a_copy_equals_writing_value_by_value() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let table = csv(messy_text(&mut rng), MESSY_TYPES).with(|text| text.keep_blank_rows = rng.bool());
        let some_wanted = [(); 4].map(|()| rng.bool());
        let [(whole, encoder), (partial, _)] = [[true; 4], some_wanted].map(|wanted| {
            let (mut reader, mut chunk, mut batch) = (table.open().unwrap(), Chunk::default(), Batch::default());
            let encoder = TextEncoder::new(Format::Csv, reader.columns(), &TextOptions::default()).unwrap();
            assert!(reader.copies_to(&encoder));
            let decoder = reader.decoder(&wanted);
            if reader.next(&mut chunk, 1000, 1 << 16).unwrap() {
                decoder.decode(&mut chunk, &mut batch).unwrap();
            }
            (batch, encoder)
        });
        let (sound, arena) = (whole.sound_rows(), crate::value::Arena::new());
        for rows in sound.chunks(rng.usize(1..5)) {
            let first = rng.usize(..3);
            let columns = first..rng.usize(first + 1..=4);
            let values = |column| Piece::Values(whole.vector(column, &Selection::Rows(rows), &arena));
            // A second piece keeps a line from being empty, which would get quotes.
            let copied = [Piece::Copied(&partial, columns.clone()), values(0)];
            let written: Vec<_> = columns.chain([0]).map(values).collect();
            let [copied, written] = [&copied[..], &written].map(|pieces| {
                let mut out = Vec::new();
                encoder.write_rows(pieces, rows, &arena, &mut out).unwrap();
                String::from_utf8(out).unwrap()
            });
            assert_eq!(copied, written, "{:?}", whole.record(rows[0] as usize));
        }
    }
}

#[test]
fn nothing_is_copied_between_tables_that_are_spelled_differently() {
    let copies = |table: Table, format| {
        let reader = table.open().unwrap();
        reader.copies_to(&TextEncoder::new(format, reader.columns(), &TextOptions::default()).unwrap())
    };
    assert!(copies(csv("a\tb\n", ""), Format::Tsv));
    assert!(!copies(csv("a;b\n", ""), Format::Csv));
    assert!(!copies(csv("a,b\n", ""), Format::JsonLines));
    assert!(!copies(csv("a,b\n", "").and("2.csv", "b,a\n"), Format::Csv));
    assert!(!copies(csv("a,b\n", "").with(|text| text.null = Some(Vec::new())), Format::Csv));
    assert!(!copies(csv("a,b\n", "").with(|text| text.decimal_mark = Some(b',')), Format::Csv));
}

#[test]
fn every_type_reads_back_from_every_format() {
    let columns = samples::every_type();
    let mut rows = samples::random_rows(&columns, 500, 4);
    for value in rows.iter_mut().flatten().filter(|value| value.to_string().is_empty()) {
        *value = Value::Null;
    }
    for (name, format) in [("t.csv", Format::Csv), ("t.tsv", Format::Tsv), ("t.jsonl", Format::JsonLines)] {
        let encoder = TextEncoder::new(format, &columns, &TextOptions::default()).unwrap();
        let mut table = Table::new(name, encode(&encoder, &rows).unwrap(), "");
        table.shape.types = columns.iter().map(|column| (column.name.clone(), column.ty)).collect();
        assert_eq!(table.rows().unwrap(), rows, "{name}");
    }
}

#[test]
fn any_bytes_are_read_without_a_panic() {
    let mut rng = Rng::with_seed(5);
    let pieces: [&[u8]; 14] =
        [b",", b";", b"\"", b"\n", b"\r", b"a", b" ", b"1", b"\xff", b"\xfe", b"\0", b"{\"a\":", b"}\n", b"\\"];
    let mut with_rows = 0;
    for _ in 0..3000 {
        let bytes: Vec<u8> = (0..rng.usize(..30)).flat_map(|_| pieces[rng.usize(..pieces.len())]).copied().collect();
        let mut table = Table::new(pick(&mut rng, &["t.csv", "t.csv", "t.jsonl"]), bytes, "a int");
        (table.shape.record_limit, table.text.keep_blank_rows) = (rng.usize(1..80), rng.bool());
        with_rows += usize::from(table.rows().is_ok_and(|rows| !rows.is_empty()));
    }
    assert!(with_rows > 100);
}
