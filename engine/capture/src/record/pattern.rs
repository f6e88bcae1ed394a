//! Patterns, as a backtracking automaton: its size is that of the source, and its edges all lead forward.
//!
//! A *row* is what is left to test of one alternative of one arm. The longest run of leading rows that test the same
//! place in the same way becomes one switch, and whatever fails below it goes on with the rows after the run.

use gradal_ir::Type;
use rustc_hash::FxHashMap;

use super::builder::Label;
use super::control::Join;
use super::expression::literal;
use super::operator::ordering_op;
use super::place::Place;
use super::syntax::Node;
use super::value::{Registers, Value};
use super::{Flow, Recorder, mismatched_fact, reached};
use crate::data::{Discriminant, Form};
use crate::layout::{Shape, Way};
use crate::twin::Known;

/// A part of the matched value.
#[derive(Clone)]
struct Column {
    place: Place,
    /// Whether the way here went through a reference implicitly, so that names bind references.
    by_reference: bool,
}

#[derive(Clone)]
struct Row<'s> {
    /// Columns with their patterns, leftmost first.
    tests: Vec<(usize, &'s Node)>,
    bindings: Vec<(usize, &'s Node)>,
    arm: usize,
}

struct Arm<'s> {
    guard: Option<&'s Node>,
    /// Recorded right where the arm matches. An arm with alternatives has none, and jumps to `label`.
    body: Option<&'s Node>,
    label: Label,
    has_alternatives: bool,
}

struct Matcher<'s> {
    columns: Vec<Column>,
    arms: Vec<Arm<'s>>,
    /// The registers of the locals that several alternatives bind.
    shared: FxHashMap<usize, Value>,
    join: Join,
}

impl<'s> Row<'s> {
    /// Adds this row to `rows`, once for each choice of alternatives, with only true tests left in `tests`.
    fn normalize(mut self, rows: &mut Vec<Row<'s>>) {
        let mut index = 0;
        while let Some(&(column, pattern)) = self.tests.get(index) {
            match pattern.head {
                "_" => drop(self.tests.remove(index)),
                "bind" => {
                    self.bindings.push((column, pattern));
                    self.tests[index].1 = &pattern[3];
                }
                "alternatives" => {
                    for alternative in &pattern.items {
                        self.tests[index].1 = alternative;
                        self.clone().normalize(rows);
                    }
                    return;
                }
                _ => index += 1,
            }
        }
        rows.push(self);
    }

    fn position_of(&self, column: usize) -> Option<usize> {
        self.tests.iter().position(|test| test.0 == column)
    }

    fn pattern_at(&self, column: usize) -> Option<&'s Node> {
        self.position_of(column).map(|index| self.tests[index].1)
    }

    /// Replaces the test of `column`, which has passed, by those of its parts.
    fn refine(
        &self,
        column: usize,
        parts: impl IntoIterator<Item = (usize, &'s Node)>,
        rows: &mut Vec<Row<'s>>,
    ) {
        let mut row = self.clone();
        let index = row.position_of(column).expect("a run's rows all test its column");
        row.tests.splice(index..=index, parts);
        row.normalize(rows);
    }
}

/// Groups `items` by key, in the order in which the keys first appear.
fn group<K: Copy + Eq + std::hash::Hash, T>(
    items: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut positions) = (Vec::new(), FxHashMap::default());
    for (key, item) in items {
        let position = *positions.entry(key).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(item);
    }
    groups
}

impl Recorder<'_> {
    /// `(match place [pattern guard body]..)`
    pub(super) fn match_expression(&mut self, node: &Node) -> Flow<Value> {
        let place = self.place(&node[0])?;
        let sources = || node.items[1..].chunks(3);
        let arm = |source| {
            let [pattern, guard, body]: &[Node; 3] =
                TryFrom::try_from(source).expect("three parts");
            let has_alternatives = pattern.contains("alternatives");
            let body = (!has_alternatives).then_some(body);
            (
                pattern,
                Arm { guard: guard.present(), body, label: self.builder.label(), has_alternatives },
            )
        };
        let arms = sources().map(arm).collect();
        let failed = self.builder.label();
        let Matcher { arms, mut join, .. } = self.match_arms(place, arms, failed)?;
        if self.builder.start(failed) {
            reached(self.trap::<()>("no arm matches"))?;
        }
        for (arm, source) in arms.iter().zip(sources()) {
            let value = self.start(arm.label).and_then(|()| self.expression(&source[2]));
            self.deliver(&mut join, value)?;
        }
        self.merge(join)
    }

    /// Ends the block by going to `matched`, with the pattern's names bound, or to `failed`.
    pub(super) fn test_pattern(
        &mut self,
        pattern: &Node,
        place: &Node,
        matched: Label,
        failed: Label,
    ) -> Flow<()> {
        let place = self.place(place)?;
        let arm = Arm {
            guard: None,
            body: None,
            label: matched,
            has_alternatives: pattern.contains("alternatives"),
        };
        self.match_arms(place, vec![(pattern, arm)], failed).map(drop)
    }

    fn match_arms<'s>(
        &mut self,
        place: Place,
        arms: Vec<(&'s Node, Arm<'s>)>,
        failed: Label,
    ) -> Flow<Matcher<'s>> {
        let mut rows = Vec::new();
        for (arm, &(pattern, _)) in arms.iter().enumerate() {
            Row { tests: vec![(0, pattern)], bindings: Vec::new(), arm }.normalize(&mut rows);
        }
        let mut matcher = Matcher {
            columns: vec![Column { place, by_reference: false }],
            arms: arms.into_iter().map(|(_, arm)| arm).collect(),
            shared: FxHashMap::default(),
            join: Join::new(self),
        };
        self.match_rows(&mut matcher, &rows, failed)?;
        Ok(matcher)
    }

    /// Ends the block, and all that it adds.
    fn match_rows<'s>(
        &mut self,
        matcher: &mut Matcher<'s>,
        mut rows: &[Row<'s>],
        failed: Label,
    ) -> Flow<()> {
        while let Some(first) = rows.first() {
            let test = first.tests.first().copied();
            let length = match test {
                Some((column, pattern)) if pattern.head != "between" => {
                    let alike = |row: &&Row| {
                        row.pattern_at(column).is_some_and(|other| other.head == pattern.head)
                    };
                    rows.iter().take_while(alike).count()
                }
                _ => 1,
            };
            let run;
            (run, rows) = rows.split_at(length);
            let next = if rows.is_empty() { failed } else { self.builder.label() };
            reached(match test {
                None => self.accept(matcher, first, next),
                Some((column, pattern)) => {
                    self.at(pattern, |this| this.match_run(matcher, run, column, pattern, next))
                }
            })?;
            if rows.is_empty() || !self.builder.start(next) {
                return Ok(());
            }
        }
        self.builder.jump(failed);
        Ok(())
    }

    /// Binds `(bind slot mutable fact pattern)`, tests the guard and enters the arm.
    fn accept(&mut self, matcher: &mut Matcher<'_>, row: &Row<'_>, failed: Label) -> Flow<()> {
        let arm = &matcher.arms[row.arm];
        for &(column, binding) in &row.bindings {
            let (Column { place, by_reference }, ty) =
                (&matcher.columns[column], self.type_fact(&binding[2]));
            let value = self.at(binding, |this| {
                if *by_reference {
                    Ok(Value { ty, registers: this.address(place)? })
                } else {
                    this.read(place, ty)
                }
            })?;
            if arm.has_alternatives {
                let slot = binding[0].position();
                let target = matcher.shared.entry(slot).or_insert_with(|| self.fresh(ty));
                self.assign(target, &value)?;
                self.locals[slot] = Some(target.clone());
            } else {
                self.define(binding, &value);
            }
        }
        if let Some(guard) = arm.guard {
            self.require(guard, failed)?;
        }
        let Some(body) = arm.body else {
            self.builder.jump(arm.label);
            return Ok(());
        };
        let value = self.expression(body);
        self.deliver(&mut matcher.join, value)
    }

    fn match_run<'s>(
        &mut self,
        matcher: &mut Matcher<'s>,
        run: &[Row<'s>],
        column: usize,
        pattern: &Node,
        failed: Label,
    ) -> Flow<()> {
        let Column { place, by_reference } = matcher.columns[column].clone();
        let tested = || run.iter().filter_map(|row| Some((row, row.pattern_at(column)?)));
        if pattern.head == "&" {
            let target =
                self.step(&place, Way::Words { address: 0, extra: None, may_change: false })?;
            matcher.columns.push(Column { place: Place::Memory(target), by_reference: false });
            let mut rows = Vec::new();
            tested().for_each(|(row, own)| {
                row.refine(column, [(matcher.columns.len() - 1, &own[0])], &mut rows)
            });
            return self.match_rows(matcher, &rows, failed);
        }

        let Known::Parts(steps, shape) = self.fact(&pattern[0]) else { mismatched_fact() };
        let whole = Column {
            place: self.follow(place, steps)?,
            by_reference: by_reference || !steps.is_empty(),
        };
        if pattern.head == "variant" {
            return self.match_variants(matcher, tested().collect(), column, whole, shape, failed);
        }
        let Some(ty) =
            shape.data.filter(|ty| matches!(&ty.scalars[..], [only] if only.ty != Type::Tagged))
        else {
            return self.fail("a constant in a captured pattern must be one plain scalar");
        };
        let scalar = self.read(&whole.place, ty)?.first();
        let word = |bound: &Node| match (bound.head, self.builder.type_of(scalar)) {
            ("constant", _) => match self.fact(&bound[0]) {
                Known::Constant(_, words) => words[0],
                _ => mismatched_fact(),
            },
            (_, ty) => literal(&bound.items, ty),
        };

        // `(between fact low high inclusive)`; a float is equal to what it lies between.
        if pattern.head == "between" || self.builder.type_of(scalar).is_float() {
            let bounds = |own: &Node| match own.head {
                "between" => {
                    (own[1].present().map(word), own[2].present().map(word), own[3].number() == 1)
                }
                _ => (Some(word(&own[1])), Some(word(&own[1])), true),
            };
            let ranges: Vec<_> = tested().map(|(row, own)| (row, bounds(own))).collect();
            if !matches!(ty.form, Form::Integer { .. } | Form::Float) {
                return self.fail("a constant in a captured pattern must not wrap a float");
            }
            for (row, (low, high, inclusive)) in ranges {
                let outside = self.builder.label();
                if let Some(low) = low {
                    let low = self.builder.constant_like(scalar, low);
                    let above = self.builder.compare(ordering_op(ty, true), low, scalar);
                    self.builder.require(above, true, outside);
                }
                if let Some(high) = high {
                    let below = self.builder.compare_with(ordering_op(ty, inclusive), scalar, high);
                    self.builder.require(below, true, outside);
                }
                let mut rows = Vec::new();
                row.refine(column, [], &mut rows);
                self.match_rows(matcher, &rows, outside)?;
                self.start(outside)?;
            }
            self.builder.jump(failed);
            return Ok(());
        }

        // `(is fact value)`
        let groups = group(tested().map(|(row, own)| (word(&own[1]), row)));
        let cases: Vec<_> = groups.iter().map(|&(word, _)| (word, self.builder.label())).collect();
        let target = |word| cases.iter().find(|case| case.0 == word).map_or(failed, |case| case.1);
        match ty.form {
            Form::Bool => self.builder.branch(scalar, target(1), target(0)),
            _ if ty.discriminant() == Discriminant::Null => {
                return self.fail("match an option by `None` and `Some`");
            }
            _ => self.switch(scalar, &cases, usize::MAX, failed),
        }
        for ((_, members), (_, label)) in groups.into_iter().zip(cases) {
            let mut rows = Vec::new();
            members.iter().for_each(|row| row.refine(column, [], &mut rows));
            self.start(label)?;
            self.match_rows(matcher, &rows, failed)?;
        }
        Ok(())
    }

    /// `(variant fact name [field pattern]..)`
    fn match_variants<'s>(
        &mut self,
        matcher: &mut Matcher<'s>,
        tested: Vec<(&Row<'s>, &'s Node)>,
        column: usize,
        mut whole: Column,
        shape: &Shape,
        failed: Label,
    ) -> Flow<()> {
        let names = || shape.variants.iter().map(|variant| variant.0);
        let keyed =
            tested.into_iter().map(|test| Ok((self.variant_named(names(), test.1[1].head)?, test)));
        let groups = group(keyed.collect::<Flow<Vec<_>>>()?);
        let cases: Vec<_> =
            groups.iter().map(|&(variant, _)| (variant, self.builder.label())).collect();

        match (shape.accessors, shape.data, &whole.place) {
            (None, ..) => self.builder.jump(cases[0].1),
            (_, _, Place::Registers(value)) => self.switch_on_variant(value, &cases, failed),
            (_, Some(ty), _) if ty.has_known_layout() || !whole.by_reference => {
                let value = self.read(&whole.place, ty)?;
                self.switch_on_variant(&value, &cases, failed);
                if !whole.by_reference {
                    whole.place = Place::Registers(value);
                }
            }
            (Some([accessor, _]), _, Place::Memory(memory)) => {
                let address = self.readable(*memory)?;
                let index =
                    self.call_on_registers(accessor, Registers::from_slice(&[address]))?.first();
                let cases: Vec<_> =
                    cases.iter().map(|&(variant, label)| (variant as u64, label)).collect();
                self.switch(index, &cases, shape.variants.len(), failed);
            }
        }

        for ((variant, members), (_, label)) in groups.into_iter().zip(cases) {
            self.start(label)?;
            self.builder.line = members[0].1.line;
            let field_names = shape.variants[variant].1;
            let (mut columns, mut rows) = (vec![None; field_names.len()], Vec::new());
            for (row, own) in members {
                let mut parts = Vec::new();
                for pair in own.items[2..].chunks(2) {
                    let field = self.field_named(field_names.iter().copied(), pair[0].head)?;
                    if columns[field].is_none() {
                        let place = self.field(&whole.place, shape, variant, field)?;
                        columns[field] = Some(matcher.columns.len());
                        matcher.columns.push(Column { place, by_reference: whole.by_reference });
                    }
                    parts.extend(columns[field].map(|part| (part, &pair[1])));
                }
                row.refine(column, parts, &mut rows);
            }
            self.match_rows(matcher, &rows, failed)?;
        }
        Ok(())
    }
}
