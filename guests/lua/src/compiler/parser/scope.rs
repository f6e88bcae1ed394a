//! Resolves names to variables, and gotos to labels, as the parser meets them.

use std::cell::Cell;

use bumpalo::Bump;
use rustc_hash::FxHashMap;

use super::Parser;
use crate::bytecode::{Capture, Register, UpvalueIndex};
use crate::compiler::ast::{
    Block, Expression, ExpressionKind, Function, Label, Literal, Variable, VariableKind,
};
use crate::compiler::token::Symbol;
use crate::compiler::{Result, SyntaxError};

const MAX_LOCALS: usize = 200;
const MAX_UPVALUES: usize = 255;

pub struct Scopes<'a> {
    /// The variables in scope in all unfinished functions, outermost first.
    bindings: Vec<Binding<'a>>,
    /// For each symbol, the index of its innermost binding.
    innermost: Vec<Option<u32>>,
    /// The unfinished functions, outermost first. Never empty while parsing.
    functions: Vec<FunctionScope<'a>>,
    /// Counts declarations and gotos, to tell which came first.
    clock: u64,
}

struct Binding<'a> {
    variable: &'a Variable,
    shadowed: Option<u32>,
    declared_at: u64,
}

#[derive(Default)]
pub struct FunctionScope<'a> {
    first_line: u32,
    pub is_vararg: bool,
    pub loop_depth: u32,
    first_binding: usize,
    /// How many registers hold locals.
    level: Register,
    upvalues: Vec<(&'a Variable, Capture)>,
    block: BlockScope,
    label_count: u32,
    /// The visible labels and their lines.
    labels: FxHashMap<Symbol, (Label, u32)>,
    /// The keys of `labels`, in order of definition.
    label_names: Vec<Symbol>,
    /// The gotos that wait for each label, oldest first.
    pending: FxHashMap<Symbol, Vec<PendingGoto<'a>>>,
}

/// The state of its function when a block was entered.
#[derive(Clone, Copy, Default)]
pub struct BlockScope {
    bindings: usize,
    labels: usize,
    level: Register,
    entered_at: u64,
}

struct PendingGoto<'a> {
    label: &'a Cell<Label>,
    line: u32,
    made_at: u64,
}

fn new_variable(arena: &Bump, name: Symbol, kind: VariableKind, register: Register) -> &Variable {
    arena.alloc(Variable {
        name,
        kind,
        register,
        captured: Cell::new(false),
        reassigned: Cell::new(false),
    })
}

impl<'a> Scopes<'a> {
    /// Starts in the main function, with `_ENV` bound outside it.
    pub fn new(arena: &'a Bump) -> Self {
        let environment = new_variable(arena, Symbol::ENV, VariableKind::Plain, 0);
        let mut scopes =
            Self { bindings: Vec::new(), innermost: Vec::new(), functions: Vec::new(), clock: 0 };
        scopes.bind(environment);
        scopes.enter_function(0);
        scopes.function().is_vararg = true;
        scopes.function().upvalues.push((environment, Capture::Register(0)));
        scopes
    }

    pub fn function(&mut self) -> &mut FunctionScope<'a> {
        self.functions.last_mut().expect("the parser is inside a function")
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn bind(&mut self, variable: &'a Variable) {
        let index = variable.name.index();
        if index >= self.innermost.len() {
            self.innermost.resize(index + 1, None);
        }
        let shadowed = self.innermost[index].replace(self.bindings.len() as u32);
        let declared_at = self.tick();
        self.bindings.push(Binding { variable, shadowed, declared_at });
    }

    fn unbind_from(&mut self, first: usize) {
        for binding in self.bindings.drain(first..).rev() {
            self.innermost[binding.variable.name.index()] = binding.shadowed;
        }
    }

    pub fn enter_function(&mut self, first_line: u32) {
        self.functions.push(FunctionScope {
            first_line,
            first_binding: self.bindings.len(),
            ..Default::default()
        });
        self.enter_block();
    }

    /// Returns the enclosing block, for `leave_block`.
    pub fn enter_block(&mut self) -> BlockScope {
        let (bindings, entered_at) = (self.bindings.len(), self.tick());
        let function = self.function();
        let block = BlockScope {
            bindings,
            labels: function.label_names.len(),
            level: function.level,
            entered_at,
        };
        std::mem::replace(&mut function.block, block)
    }

    pub fn leave_block(&mut self, enclosing: BlockScope) {
        let function = self.function();
        let block = std::mem::replace(&mut function.block, enclosing);
        function.level = block.level;
        for name in function.label_names.drain(block.labels..) {
            function.labels.remove(&name);
        }
        self.unbind_from(block.bindings);
    }
}

impl<'a> Parser<'a> {
    /// Ends the innermost function, whose last token has been consumed.
    pub(super) fn leave_function(
        &mut self,
        parameters: &'a [&'a Variable],
        body: Block<'a>,
    ) -> Result<&'a Function<'a>> {
        let scope = self.scopes.functions.pop().expect("the parser is inside a function");
        self.scopes.unbind_from(scope.first_binding);
        let unresolved =
            scope.pending.iter().filter_map(|(&name, gotos)| Some((name, gotos.first()?)));
        if let Some((name, &PendingGoto { line, .. })) =
            unresolved.min_by_key(|(_, goto)| goto.made_at)
        {
            return Err(self.semantic_error(match name {
                Symbol::BREAK => format!("break outside loop at line {line}"),
                _ => {
                    format!("no visible label '{}' for <goto> at line {line}", self.spelling(name))
                }
            }));
        }
        Ok(self.arena.alloc(Function {
            parameters,
            is_vararg: scope.is_vararg,
            upvalues: self.arena.alloc_slice_copy(&scope.upvalues),
            body,
            label_count: scope.label_count,
            first_line: scope.first_line,
            last_line: self.last_line,
        }))
    }

    fn limit_error(&self, depth: usize, what: &str, limit: usize) -> Box<SyntaxError> {
        self.error(&match self.scopes.functions[depth].first_line {
            0 => format!("too many {what} (limit is {limit}) in main function"),
            line => format!("too many {what} (limit is {limit}) in function at line {line}"),
        })
    }

    /// Checks that the function has room for `count` more locals.
    pub(super) fn check_local_limit(&mut self, count: usize) -> Result<()> {
        if self.scopes.bindings.len() - self.scopes.function().first_binding + count > MAX_LOCALS {
            return Err(self.limit_error(
                self.scopes.functions.len() - 1,
                "local variables",
                MAX_LOCALS,
            ));
        }
        Ok(())
    }

    /// Brings a new local into scope.
    pub(super) fn declare(&mut self, name: Symbol, kind: VariableKind) -> Result<&'a Variable> {
        self.check_local_limit(1)?;
        let function = self.scopes.function();
        let variable = new_variable(self.arena, name, kind, function.level);
        function.level += u8::from(!matches!(kind, VariableKind::Folded(_)));
        self.scopes.bind(variable);
        Ok(variable)
    }

    /// The variable that `name` means here, unless it is global.
    #[inline]
    pub(super) fn lookup(&self, name: Symbol) -> Option<(usize, &'a Variable)> {
        let index = (*self.scopes.innermost.get(name.index())?)? as usize;
        Some((index, self.scopes.bindings[index].variable))
    }

    /// The expression for a name that has just been consumed.
    pub(super) fn resolve(&mut self, name: Symbol) -> Result<Expression<'a>> {
        let line = self.last_line;
        let Some((binding, variable)) = self.lookup(name) else {
            let environment = self.resolve(Symbol::ENV)?;
            let key = Expression { kind: ExpressionKind::Literal(Literal::String(name)), line };
            return Ok(self.index(environment, key));
        };
        let kind = if let VariableKind::Folded(literal) = variable.kind {
            ExpressionKind::Literal(literal)
        } else if binding >= self.scopes.function().first_binding {
            ExpressionKind::Local(variable)
        } else {
            ExpressionKind::Upvalue(self.capture(self.scopes.functions.len() - 1, binding)?)
        };
        Ok(Expression { kind, line })
    }

    /// Makes a binding of an enclosing function an upvalue of the function at `depth`, and of those between them.
    fn capture(&mut self, depth: usize, binding: usize) -> Result<UpvalueIndex> {
        let variable = self.scopes.bindings[binding].variable;
        let upvalues = &self.scopes.functions[depth].upvalues;
        if let Some(index) = upvalues.iter().position(|&(known, _)| std::ptr::eq(known, variable)) {
            return Ok(index as UpvalueIndex);
        }
        let index = upvalues.len();
        let capture = if binding >= self.scopes.functions[depth - 1].first_binding {
            variable.captured.set(true);
            Capture::Register(variable.register)
        } else {
            Capture::Upvalue(self.capture(depth - 1, binding)?)
        };
        if index == MAX_UPVALUES {
            return Err(self.limit_error(depth, "upvalues", MAX_UPVALUES));
        }
        self.scopes.functions[depth].upvalues.push((variable, capture));
        Ok(index as UpvalueIndex)
    }

    /// Records an assignment to `name`, which may be global.
    pub(super) fn note_assignment(&mut self, name: Symbol) -> Result<()> {
        let Some((_, variable)) = self.lookup(name) else { return Ok(()) };
        if variable.kind != VariableKind::Plain {
            return Err(self.semantic_error(format!(
                "attempt to assign to const variable '{}'",
                self.spelling(name)
            )));
        }
        variable.reassigned.set(true);
        Ok(())
    }

    /// The label that a goto names. If it is still to come, the cell is filled when it is defined.
    pub(super) fn refer_to_label(&mut self, name: Symbol, line: u32) -> &'a Cell<Label> {
        let label = &*self.arena.alloc(Cell::default());
        let made_at = self.scopes.tick();
        let function = self.scopes.function();
        match function.labels.get(&name) {
            Some(&(visible, _)) => label.set(visible),
            None => {
                function.pending.entry(name).or_default().push(PendingGoto { label, line, made_at })
            }
        }
        label
    }

    /// Defines one label under several names, each with its line.
    pub(super) fn define_label(
        &mut self,
        names: &[(Symbol, u32)],
        ends_block: bool,
    ) -> Result<Label> {
        let function = self.scopes.function();
        let block = function.block;
        let label = Label {
            id: function.label_count,
            level: if ends_block { block.level } else { function.level },
        };
        function.label_count += 1;
        for &(name, line) in names {
            let function = self.scopes.function();
            if let Some((_, line)) = function.labels.insert(name, (label, line)) {
                let name = self.spelling(name);
                return Err(
                    self.semantic_error(format!("label '{name}' already defined on line {line}"))
                );
            }
            function.label_names.push(name);
            let Some(waiting) = function.pending.get_mut(&name) else { continue };
            let resolved =
                waiting.split_off(waiting.partition_point(|goto| goto.made_at < block.entered_at));
            if let Some(first) = resolved.first().filter(|_| !ends_block) {
                self.check_skipped_locals(name, first, block)?;
            }
            resolved.iter().for_each(|goto| goto.label.set(label));
        }
        Ok(label)
    }

    fn check_skipped_locals(
        &self,
        name: Symbol,
        goto: &PendingGoto,
        block: BlockScope,
    ) -> Result<()> {
        let locals = &self.scopes.bindings[block.bindings..];
        let Some(skipped) = locals.iter().find(|binding| binding.declared_at > goto.made_at) else {
            return Ok(());
        };
        let (label, local) = (self.spelling(name), self.spelling(skipped.variable.name));
        Err(self.semantic_error(format!(
            "<goto {label}> at line {} jumps into the scope of local '{local}'",
            goto.line
        )))
    }
}
