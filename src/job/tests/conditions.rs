//! A random static lookup, and its answers by filtering and sorting all rows.
//!
//! It uses nothing of lkp, and `tests/databases` shares it.

use std::cmp::Ordering;

use fastrand::Rng;

/// The place of a value among those of its column.
type Cell = Option<usize>;

const COLUMNS: usize = 4;
/// The source's last column, which tells its rows apart.
const ID: usize = COLUMNS;

/// Types with values in ascending order; the strings as in Swedish.
const TYPES: [(&str, &[&str]); 9] = [
    ("string", &["", " a", "a", "A", "a ", "ab", "b", "B", "z", "å", "Å", "ä"]),
    ("int", &["-9223372036854775808", "-256", "-1", "0", "9", "10", "9223372036854775807"]),
    ("decimal(10,2)", &["-10.00", "-9.99", "0.00", "0.01", "2.50", "10.00"]),
    ("decimal(50,1)", &["-1000000000000000000000000000000000000000.1", "0.0", "9.0", "10.5"]),
    ("double", &["-1.5", "-0.25", "0.1", "9.5", "10.125"]),
    ("bool", &["false", "true"]),
    ("date", &["1899-12-31", "1970-01-01", "2024-02-29", "9999-12-31"]),
    ("timestamp", &["1969-12-31 23:59:59", "2024-01-31 00:00:00", "2024-01-31 10:00:00"]),
    ("binary", &["00", "0000", "0001", "01", "80"]),
];

pub struct Column {
    pub name: String,
    pub ty: &'static str,
    values: Vec<String>,
}

impl Column {
    fn random(nth: usize, random: &mut Rng) -> Self {
        let (ty, values) = match random.usize(..TYPES.len() + 6) {
            0..4 => ("int", (-2..[1, 10, 300][random.usize(..3)]).map(|value: i32| value.to_string()).collect()),
            other => {
                let (ty, values) = TYPES[other.saturating_sub(6)];
                (ty, values.iter().map(ToString::to_string).collect())
            }
        };
        Self { name: format!("c{nth}"), ty, values }
    }

    fn cell(&self, random: &mut Rng) -> Cell {
        (random.u8(..7) > 0).then(|| random.usize(..self.values.len()))
    }

    fn text<'a>(&'a self, cell: Cell, null: &'a str) -> &'a str {
        cell.map_or(null, |value| &self.values[value])
    }
}

/// The input has two ports for each column: `port % COLUMNS` is the one that it is compared with.
struct Term {
    port: usize,
    operator: &'static str,
}

pub struct Case {
    pub columns: Vec<Column>,
    returns: Vec<usize>,
    on_multiple: &'static str,
    source: Vec<Vec<Cell>>,
    input: Vec<Vec<Cell>>,
    terms: Vec<Term>,
    /// Each with whether it descends.
    order_by: Vec<(usize, bool)>,
    nulls: &'static str,
    collation: &'static str,
    trim: bool,
    is_unconnected: bool,
}

fn joined(parts: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    parts.into_iter().map(|part| part.to_string()).collect::<Vec<_>>().join(between)
}

impl Case {
    /// Where the source has no order of its own, the lookup returns the id, so that no two matches tie.
    pub fn random(random: &mut Rng, is_source_ordered: bool) -> Self {
        let mut columns: Vec<_> = (0..COLUMNS).map(|nth| Column::random(nth, random)).collect();
        let mut ids: Vec<usize> = (0..[0, 5, 40, 40, 150, 600][random.usize(..6)]).collect();
        random.shuffle(&mut ids);
        let source = ids.iter().map(|&id| columns.iter().map(|column| column.cell(random)).chain([Some(id)]).collect());
        let source = source.collect();
        let input = (0..40).map(|_| columns.iter().chain(&columns).map(|column| column.cell(random)).collect());
        let input = input.collect();
        columns.push(Column {
            name: "id".into(),
            ty: "int",
            values: (0..ids.len()).map(|id| id.to_string()).collect(),
        });

        let term = |random: &mut Rng| Term {
            port: random.usize(..2 * COLUMNS),
            operator: ["=", "=", "!=", "<", "<=", ">", ">="][random.usize(..7)],
        };
        let mut some_columns = |most: usize| {
            let mut chosen: Vec<usize> = (0..COLUMNS).collect();
            random.shuffle(&mut chosen);
            chosen[..random.usize(..=most)].to_vec()
        };
        let (mut returns, order_by) = (some_columns(2), some_columns(2));
        if returns.is_empty() || !is_source_ordered || random.bool() {
            returns.push(ID);
        }
        let on_multiple = random.choice(["", "first", "last", "last", "any", "all", "all", "error", "fail"]).unwrap();
        let is_ordered = ["first", "last", "all"].contains(&on_multiple) && random.bool();
        let case = Self {
            terms: (0..random.usize(1..=4)).map(|_| term(random)).collect(),
            order_by: order_by.into_iter().filter(|_| is_ordered).map(|column| (column, random.bool())).collect(),
            nulls: random.choice(["high", "low", "never"]).unwrap(),
            collation: random.choice(["binary", "nocase", "sv"]).unwrap(),
            trim: random.u8(..3) == 0,
            is_unconnected: returns.len() == 1 && on_multiple != "all" && random.bool(),
            columns,
            returns,
            on_multiple,
            source,
            input,
        };
        if random.u8(..3) == 0 { case.with_intervals(random) } else { case }
    }

    /// Makes it an as-of search, or one among intervals of which none lies inside another, with enough probes for the
    /// cache to be decoded. The first two columns are the bounds, and the third may be a key.
    fn with_intervals(mut self, random: &mut Rng) -> Self {
        let (ty, values) = (self.columns[0].ty, self.columns[0].values.clone());
        self.columns[1] = Column { name: "c1".into(), ty, values };
        let (count, nulls_are_low) = (self.columns[0].values.len(), self.nulls == "low");
        let (length, step) = (random.usize(..4), random.usize(1..5));
        self.source.truncate(if step > length { count.div_ceil(step) } else { 150 });
        for (nth, row) in self.source.iter_mut().enumerate() {
            // NULL is the place before the first value or behind the last.
            let start = if step > length { nth * step } else { random.usize(..=count) };
            let cell = |place: usize| {
                if nulls_are_low { place.min(count).checked_sub(1) } else { (place < count).then_some(place) }
            };
            (row[0], row[1], row[2]) = (cell(start), cell(start + length), row[2].map(|value| value % 2));
        }
        let is_one_value = random.bool();
        let probe = |_| {
            let mut row =
                Vec::from_iter(self.columns[..COLUMNS].iter().cycle().take(2 * COLUMNS).map(|it| it.cell(random)));
            (row[1], row[2]) = (if is_one_value { row[0] } else { row[1] }, row[2].map(|value| value % 3));
            row
        };
        self.input = (0..120).map(probe).collect();
        let mut sides = [["<", "<="], [">", ">="]].map(|side| side[random.usize(..2)]);
        sides.rotate_left(usize::from(random.u8(..4) == 0));
        let terms = [
            (0, sides[0], true),
            (random.choice([1, 1, COLUMNS]).unwrap(), sides[1], random.bool()),
            (2, "=", random.bool()),
        ];
        self.terms =
            terms.into_iter().filter(|term| term.2).map(|(port, operator, _)| Term { port, operator }).collect();
        self.order_by.clear();
        self
    }

    pub fn source_csv(&self) -> String {
        let line = |row: &Vec<Cell>| joined(self.columns.iter().zip(row).map(|(c, &cell)| c.text(cell, "NA")), ",");
        let header = joined(self.columns.iter().map(|column| &column.name), ",");
        joined(std::iter::once(header).chain(self.source.iter().map(line)), "\n") + "\n"
    }

    pub fn input_csv(&self) -> String {
        let line = |(n, row): (usize, &Vec<Cell>)| {
            let texts = self.columns[..COLUMNS].iter().cycle().zip(row).map(|(column, &cell)| column.text(cell, "NA"));
            format!("{n},{}\n", joined(texts, ","))
        };
        let header = joined((0..2 * COLUMNS).map(|port| format!("p{port}")), ",");
        format!("n,{header}\n{}", joined(self.input.iter().enumerate().map(line), ""))
    }

    /// The table for [`Self::source_csv`] in `source.csv`.
    pub fn source_file(&self) -> String {
        let types = joined(self.columns.iter().map(|column| format!("{} = '{}'", column.name, column.ty)), ", ");
        format!("{{ path = 'source.csv', null = ['NA'], types = {{ {types} }} }}")
    }

    /// A job from `in.csv` to `out.csv`, that ends within its lookup.
    pub fn job(&self, source: &str) -> String {
        let name = |column: usize| &self.columns[column].name;
        // The scale of a decimal does not matter.
        let typed = |port: usize| format!("p{port} = '{}'", self.columns[port % COLUMNS].ty.replace("10,2", "12,3"));
        let mut ports: Vec<usize> = self.terms.iter().map(|term| term.port).collect();
        ports.sort_unstable();
        ports.dedup();
        let types = joined(ports.iter().map(|&port| typed(port)), ", ");
        let answer = match self.is_unconnected {
            true => format!("':LKP.l({}) AS answer'", joined(ports.iter().map(|port| format!("p{port}")), ", ")),
            false => joined(self.returns.iter().map(|&column| format!("'l.{}'", name(column))), ", "),
        };
        let term = |Term { port, operator }: &Term| format!("{} {operator} p{port}", name(port % COLUMNS));
        let sort = |&(column, down): &(usize, bool)| format!("'{}{}'", name(column), if down { " DESC" } else { "" });
        let has_strings = ports.iter().any(|port| self.columns[port % COLUMNS].ty == "string");
        let lines = [
            (true, format!("input = {{ path = 'in.csv', null = ['NA'], types = {{ {types} }} }}")),
            (true, format!("output = [{{ path = 'out.csv', columns = ['n', {answer}] }}]")),
            (true, format!("[[lookup]]\nname = 'l'\nsource = {source}\nnulls = '{}'", self.nulls)),
            (true, format!("condition = '{}'", joined(self.terms.iter().map(term), " AND "))),
            (true, format!("returns = [{}]", joined(self.returns.iter().map(|&c| format!("'{}'", name(c))), ", "))),
            (true, format!("collation = '{}'", self.collation)),
            (has_strings, format!("trim = {}", self.trim)),
            (!self.on_multiple.is_empty(), format!("on_multiple = '{}'", self.on_multiple)),
            (!self.order_by.is_empty(), format!("order_by = [{}]", joined(self.order_by.iter().map(sort), ", "))),
            (self.is_unconnected, format!("inputs = {{ {types} }}")),
        ];
        lines.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line + "\n").collect()
    }

    fn compare(&self, column: usize, left: Cell, right: Cell) -> Ordering {
        let (Some(left), Some(right)) = (left, right) else {
            let order = left.is_none().cmp(&right.is_none());
            return if self.nulls == "low" { order.reverse() } else { order };
        };
        let Column { ty: "string", values, .. } = &self.columns[column] else { return left.cmp(&right) };
        let trims = self.trim && self.terms.iter().any(|term| term.port % COLUMNS == column);
        let [left, right] = [left, right].map(|value| if trims { values[value].trim() } else { &values[value] });
        let place = |text: &str| values.iter().position(|value| value == text);
        match self.collation {
            "binary" => left.cmp(right),
            "nocase" => left.to_lowercase().cmp(&right.to_lowercase()),
            _ => place(left).cmp(&place(right)),
        }
    }

    fn holds(&self, &Term { port, operator }: &Term, cached: &[Cell], row: &[Cell]) -> bool {
        let (cached, given) = (cached[port % COLUMNS], row[port]);
        let order = self.compare(port % COLUMNS, cached, given);
        match operator {
            _ if self.nulls == "never" && (cached.is_none() || given.is_none()) => false,
            "=" => order.is_eq(),
            "!=" => order.is_ne(),
            _ if order.is_eq() => operator.ends_with('='),
            _ => given.is_some() && order.is_lt() == operator.starts_with('<'),
        }
    }

    /// The lines that a row's matches would give, in the order of matches.
    fn matches(&self, n: usize) -> Vec<String> {
        let holds = |cached: &&Vec<Cell>| self.terms.iter().all(|term| self.holds(term, cached, &self.input[n]));
        let mut matches: Vec<_> = self.source.iter().filter(holds).collect();
        let with = |operators: &'static [&str]| {
            self.terms.iter().filter(move |term| operators.contains(&term.operator)).map(|term| term.port % COLUMNS)
        };
        let ascending = with(&["<", "<=", ">", ">="]).chain(with(&["!="])).chain(self.returns.iter().copied());
        let order: Vec<_> = self.order_by.iter().copied().chain(ascending.map(|column| (column, false))).collect();
        for &(column, down) in order.iter().rev() {
            matches.sort_by(|a, b| {
                let (a, b) = if down { (b, a) } else { (a, b) };
                self.compare(column, a[column], b[column])
            });
        }
        let texts = |row: &[Cell]| joined(self.returns.iter().map(|&c| self.columns[c].text(row[c], "")), ",");
        matches.into_iter().map(|row| format!("{n},{}", texts(row))).collect()
    }

    /// For each line of the output, the texts that it may have; `None` if the run must fail.
    pub fn expected(&self) -> Option<Vec<Vec<String>>> {
        let mut lines = Vec::new();
        for n in 0..self.input.len() {
            let miss = vec![format!("{n}{}", ",".repeat(self.returns.len()))];
            match (self.on_multiple, &self.matches(n)[..]) {
                (_, []) | ("error", [_, _, ..]) => lines.push(miss),
                ("fail", [_, _, ..]) => return None,
                ("any", matches) => lines.push(matches.to_vec()),
                ("all", matches) => lines.extend(matches.chunks(1).map(<[_]>::to_vec)),
                ("last", [.., chosen]) | (_, [chosen, ..]) => lines.push(vec![chosen.clone()]),
            }
        }
        Some(lines)
    }
}

/// The first way in which the rows of an output are not as [`Case::expected`] says.
pub fn difference(rows: &[String], expected: &[Vec<String>]) -> Option<String> {
    match rows.iter().zip(expected).find(|(row, allowed)| !allowed.contains(row)) {
        Some((row, allowed)) => Some(format!("{row:?} is none of {allowed:?}")),
        None => (rows.len() != expected.len()).then(|| format!("{} rows, not {}", rows.len(), expected.len())),
    }
}
