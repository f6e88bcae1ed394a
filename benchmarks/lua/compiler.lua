-- An optimizing compiler for Pebble, a small typed language, run over generated sources.
--
--   source -> tokens -> tree -> checked tree -> folded tree -> flow graphs -> assembly text -> machine words
--
-- Each program is reformatted and parsed again, run by a tree interpreter, compiled, and run on a register machine;
-- both runs must print the same. This is the large benchmark: its profile is flat, with a few hundred functions
-- that are warm and hardly any that is hot, so it measures warm-up as much as peak speed.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class
local unpack = table.unpack or unpack

---------------------------------------------------------------------------------------------------------------------
-- Utilities

local function set_of(words)
  local members = {}
  for word in words:gmatch("%S+") do
    members[word] = true
  end
  return members
end

local function map(list, transform)
  local result = {}
  for i, item in ipairs(list) do
    result[i] = transform(item, i)
  end
  return result
end

local function filter(list, keep)
  local result = {}
  for _, item in ipairs(list) do
    if keep(item) then result[#result + 1] = item end
  end
  return result
end

local function copy(source)
  local result = {}
  for key, value in pairs(source) do
    result[key] = value
  end
  return result
end

local function backwards(list)
  return function(_, i)
    if i > 1 then return i - 1, list[i - 1] end
  end, nil, #list + 1
end

local Diagnostic = class()

function Diagnostic:init(line, message)
  self.line, self.message = line, message
end

function Diagnostic:__tostring()
  return ("line %d: %s"):format(self.line, self.message)
end

local function complain(where, format, ...)
  error(Diagnostic(where.line, format:format(...)))
end

local Scope = class()

function Scope:init(parent)
  self.parent, self.names = parent, {}
end

function Scope:lookup(name)
  return self.names[name] or self.parent and self.parent:lookup(name)
end

--- The base of every pass over the tree: `visit` calls the method named after the node's kind.
local Visitor = class()

function Visitor:init() end

function Visitor:visit(node, ...)
  return (self[node.kind] or self.otherwise)(self, node, ...)
end

function Visitor:visit_all(nodes)
  return map(nodes, function(node) return self:visit(node) end)
end

---------------------------------------------------------------------------------------------------------------------
-- What the operators mean. Integers are 16 bits wide and wrap; Booleans are 0 and 1; indexes wrap around the array.

local function wrap(value) return (value + 32768) % 65536 - 32768 end
local function truth(condition) return condition and 1 or 0 end

local ARITHMETIC = {
  add = function(a, b) return wrap(a + b) end,
  sub = function(a, b) return wrap(a - b) end,
  mul = function(a, b) return wrap(a * b) end,
  div = function(a, b) return b == 0 and 0 or wrap(math.floor(a / b)) end,
  mod = function(a, b) return b == 0 and 0 or a % b end,
  eq = function(a, b) return truth(a == b) end,
  ne = function(a, b) return truth(a ~= b) end,
  lt = function(a, b) return truth(a < b) end,
  le = function(a, b) return truth(a <= b) end,
  gt = function(a, b) return truth(a > b) end,
  ge = function(a, b) return truth(a >= b) end,
}
local COMMUTATIVE = set_of("add mul eq ne")

local OPERATORS = {
  ["||"] = { level = 1, operand = "bool", result = "bool", decided_by = 1 },
  ["&&"] = { level = 2, operand = "bool", result = "bool", decided_by = 0 },
  ["=="] = { level = 3, op = "eq", result = "bool" },
  ["!="] = { level = 3, op = "ne", result = "bool" },
  ["<"] = { level = 4, op = "lt", operand = "int", result = "bool" },
  ["<="] = { level = 4, op = "le", operand = "int", result = "bool" },
  [">"] = { level = 4, op = "gt", operand = "int", result = "bool" },
  [">="] = { level = 4, op = "ge", operand = "int", result = "bool" },
  ["+"] = { level = 5, op = "add", operand = "int", result = "int" },
  ["-"] = { level = 5, op = "sub", operand = "int", result = "int" },
  ["*"] = { level = 6, op = "mul", operand = "int", result = "int" },
  ["/"] = { level = 6, op = "div", operand = "int", result = "int" },
  ["%"] = { level = 6, op = "mod", operand = "int", result = "int" },
}
local UNARY_LEVEL = 7

---------------------------------------------------------------------------------------------------------------------
-- Lexer

local KEYWORDS = set_of("fn struct let if else while for in return break continue print true false")
local PUNCTUATION = set_of("( ) { } [ ] , ; : . = ! .. -> += -= *=")

local function tokenize(source)
  return coroutine.wrap(function()
    local position, line = 1, 1
    local function produce(kind, text)
      position = position + #text
      coroutine.yield({ kind = kind, text = text, line = line })
    end
    while position <= #source do
      local char, pair = source:sub(position, position), source:sub(position, position + 1)
      if char == "\n" then
        position, line = position + 1, line + 1
      elseif char == " " then
        position = source:match("^ +()", position)
      elseif pair == "//" then
        position = source:find("\n", position, true) or #source + 1
      elseif char:find("%d") then
        produce("number", source:match("^0x%x+", position) or source:match("^%d+", position))
      elseif char:find("[%a_]") then
        local word = source:match("^[%w_]+", position)
        produce(KEYWORDS[word] and word or "name", word)
      elseif OPERATORS[pair] or PUNCTUATION[pair] then
        produce(pair, pair)
      elseif OPERATORS[char] or PUNCTUATION[char] then
        produce(char, char)
      else
        complain({ line = line }, "stray character '%s'", char)
      end
    end
    produce("end", "the end of the file")
  end)
end

---------------------------------------------------------------------------------------------------------------------
-- Parser

local Parser = class()

function Parser:init(source)
  self.next_token = tokenize(source)
  self.token = self.next_token()
end

function Parser:advance()
  local token = self.token
  if token.kind ~= "end" then self.token = self.next_token() end
  return token
end

function Parser:accept(kind)
  return self.token.kind == kind and self:advance()
end

function Parser:expect(kind)
  return self:accept(kind) or complain(self.token, "expected %s, found %s", kind, self.token.text)
end

function Parser:list(closer, item)
  local items = {}
  while not self:accept(closer) do
    if #items > 0 then self:expect(",") end
    table.insert(items, item(self))
  end
  return items
end

function Parser:type()
  if not self:accept("[") then return self:expect("name").text end
  local element = self:type()
  self:expect("]")
  return "[" .. element .. "]"
end

function Parser:typed_name()
  local name = self:expect("name")
  self:expect(":")
  return { name = name.text, type = self:type(), line = name.line }
end

function Parser:primary()
  local token = self:advance()
  local kind, line = token.kind, token.line
  if kind == "number" then
    return { kind = "Literal", value = wrap(tonumber(token.text)), type = "int", line = line }
  elseif kind == "true" or kind == "false" then
    return { kind = "Literal", value = truth(kind == "true"), type = "bool", line = line }
  elseif kind == "name" and self:accept("(") then
    return { kind = "Call", name = token.text, arguments = self:list(")", self.expression), line = line }
  elseif kind == "name" then
    return { kind = "Variable", name = token.text, line = line }
  elseif kind == "[" then
    return { kind = "Array", arguments = self:list("]", self.expression), line = line }
  elseif kind == "(" then
    local inner = self:expression()
    self:expect(")")
    return inner
  end
  complain(token, "expected an expression, found %s", token.text)
end

function Parser:unary()
  local token = self:accept("-") or self:accept("!")
  if token then return { kind = "Unary", operator = token.kind, operand = self:unary(), line = token.line } end
  local node = self:primary()
  while true do
    if self:accept("[") then
      node = { kind = "Index", object = node, index = self:expression(), line = node.line }
      self:expect("]")
    elseif self:accept(".") then
      node = { kind = "Field", object = node, name = self:expect("name").text, line = node.line }
    else
      return node
    end
  end
end

function Parser:expression(minimum)
  local left = self:unary()
  while true do
    local operator = OPERATORS[self.token.kind]
    if not operator or operator.level < (minimum or 1) then return left end
    local token = self:advance()
    local right = self:expression(operator.level + 1)
    local kind = operator.decided_by and "Logical" or "Binary"
    left = { kind = kind, operator = token.kind, left = left, right = right, line = token.line }
  end
end

function Parser:block()
  local block = { kind = "Block", line = self:expect("{").line }
  while not self:accept("}") do
    block[#block + 1] = self:statement()
  end
  return block
end

local STATEMENTS = {
  let = function(parser)
    local name = parser:expect("name").text
    parser:expect("=")
    return { kind = "Let", name = name, value = parser:expression() }
  end,
  ["if"] = function(parser)
    local node = { kind = "If", condition = parser:expression() }
    node.body = parser:block()
    if parser:accept("else") then
      node.alternative = parser.token.kind == "if" and parser:statement() or parser:block()
    end
    return node
  end,
  ["while"] = function(parser)
    local condition = parser:expression()
    return { kind = "While", condition = condition, body = parser:block() }
  end,
  ["for"] = function(parser)
    local node = { kind = "For", name = parser:expect("name").text }
    parser:expect("in")
    node.first = parser:expression()
    parser:expect("..")
    node.limit = parser:expression()
    node.body = parser:block()
    return node
  end,
  ["return"] = function(parser) return { kind = "Return", value = parser:expression() } end,
  ["break"] = function() return { kind = "Jump", word = "break" } end,
  continue = function() return { kind = "Jump", word = "continue" } end,
  print = function(parser) return { kind = "Print", value = parser:expression() } end,
}

function Parser:assignment()
  local target = self:unary()
  local compound = self:accept("+=") or self:accept("-=") or self:accept("*=")
  if not compound then self:expect("=") end
  local operator = compound and compound.kind:sub(1, 1)
  return { kind = "Assign", target = target, operator = operator, value = self:expression() }
end

function Parser:statement()
  local token = self.token
  local rule = STATEMENTS[token.kind]
  if rule then self:advance() end
  local node = (rule or self.assignment)(self)
  node.line = token.line
  if not node.body then self:expect(";") end
  return node
end

function Parser:program()
  local program = { kind = "Program" }
  while self.token.kind ~= "end" do
    local keyword = self:accept("struct") or self:expect("fn")
    local item = { name = self:expect("name").text, line = keyword.line }
    if keyword.kind == "struct" then
      self:expect("{")
      item.kind, item.parameters, item.result = "Struct", self:list("}", self.typed_name), item.name
    else
      self:expect("(")
      item.kind, item.parameters = "Function", self:list(")", self.typed_name)
      self:expect("->")
      item.result = self:type()
      item.body = self:block()
    end
    table.insert(program, item)
  end
  return program
end

---------------------------------------------------------------------------------------------------------------------
-- Formatter: turns a tree back into source, with only the parentheses that it needs.

local Formatter = class(Visitor)

function Formatter:init()
  self.depth = 0
end

local function parenthesize(text, level, context)
  return level < (context or 0) and "(" .. text .. ")" or text
end

local function format_parameters(parameters)
  return table.concat(map(parameters, function(parameter) return parameter.name .. ": " .. parameter.type end), ", ")
end

function Formatter:Program(node) return table.concat(self:visit_all(node), "\n\n") .. "\n" end
function Formatter:Struct(node) return ("struct %s { %s }"):format(node.name, format_parameters(node.parameters)) end

function Formatter:Function(node)
  local parameters = format_parameters(node.parameters)
  return ("fn %s(%s) -> %s %s"):format(node.name, parameters, node.result, self:visit(node.body))
end

function Formatter:Block(node)
  self.depth = self.depth + 1
  local lines = { "{", unpack(self:visit_all(node)) }
  self.depth = self.depth - 1
  local margin = "\n" .. ("    "):rep(self.depth)
  return table.concat(lines, margin .. "    ") .. margin .. "}"
end

function Formatter:Let(node) return "let " .. node.name .. " = " .. self:visit(node.value) .. ";" end
function Formatter:While(node) return "while " .. self:visit(node.condition) .. " " .. self:visit(node.body) end
function Formatter:Return(node) return "return " .. self:visit(node.value) .. ";" end
function Formatter:Print(node) return "print " .. self:visit(node.value) .. ";" end
function Formatter:Jump(node) return node.word .. ";" end

function Formatter:Assign(node)
  return ("%s %s= %s;"):format(self:visit(node.target), node.operator or "", self:visit(node.value))
end

function Formatter:If(node)
  local text = "if " .. self:visit(node.condition) .. " " .. self:visit(node.body)
  return node.alternative and text .. " else " .. self:visit(node.alternative) or text
end

function Formatter:For(node)
  local range = self:visit(node.first) .. ".." .. self:visit(node.limit)
  return ("for %s in %s %s"):format(node.name, range, self:visit(node.body))
end

function Formatter:Literal(node)
  return node.type == "bool" and tostring(node.value == 1) or ("%d"):format(node.value)
end

function Formatter:Variable(node) return node.name end
function Formatter:Call(node) return node.name .. "(" .. table.concat(self:visit_all(node.arguments), ", ") .. ")" end
function Formatter:Array(node) return "[" .. table.concat(self:visit_all(node.arguments), ", ") .. "]" end
function Formatter:Index(node) return self:visit(node.object) .. "[" .. self:visit(node.index) .. "]" end
function Formatter:Field(node) return self:visit(node.object) .. "." .. node.name end
function Formatter:Unary(node) return node.operator .. self:visit(node.operand, UNARY_LEVEL) end

function Formatter:Binary(node, context)
  local level = OPERATORS[node.operator].level
  local text = self:visit(node.left, level) .. " " .. node.operator .. " " .. self:visit(node.right, level + 1)
  return parenthesize(text, level, context)
end

Formatter.Logical = Formatter.Binary

---------------------------------------------------------------------------------------------------------------------
-- Checker: binds names to symbols, gives each expression a type, and lists variables that nothing reads.

local Checker = class(Visitor)

function Checker:init()
  self.items, self.symbols, self.loops = {}, {}, 0
end

function Checker:type_of(node)
  node.type = self:visit(node)
  return node.type
end

function Checker:require(node, wanted)
  local found = self:type_of(node)
  if found ~= wanted then complain(node, "expected %s, found %s", wanted, found) end
  return found
end

function Checker:declare(node, type)
  if self.scope.names[node.name] then complain(node, "%s is declared twice", node.name) end
  node.symbol = { name = node.name, type = type, line = node.line, reads = 0, writes = 0 }
  self.scope.names[node.name] = node.symbol
  table.insert(self.symbols, node.symbol)
end

function Checker:scoped(action, ...)
  self.scope = Scope(self.scope)
  action(self, ...)
  self.scope = self.scope.parent
end

function Checker:Program(node)
  for _, item in ipairs(node) do
    if self.items[item.name] then complain(item, "%s is defined twice", item.name) end
    self.items[item.name] = item
  end
  node.main = self.items.main or complain({ line = 1 }, "there is no main function")
  self:visit_all(node)
  return map(filter(self.symbols, function(symbol) return symbol.reads == 0 end), function(symbol)
    return Diagnostic(symbol.line, symbol.name .. " is never read")
  end)
end

function Checker:Struct(node)
  for _, parameter in ipairs(node.parameters) do
    local base = parameter.type:match("[%w_]+")
    if base ~= "int" and base ~= "bool" and not self.items[base] then complain(parameter, "unknown type %s", base) end
  end
end

local function always_returns(node)
  if node.kind == "Block" then return #node > 0 and always_returns(node[#node]) end
  if node.kind == "If" then
    return node.alternative and always_returns(node.body) and always_returns(node.alternative)
  end
  return node.kind == "Return"
end

function Checker:Function(node)
  self:Struct(node)
  self.result = node.result
  self:scoped(function()
    for _, parameter in ipairs(node.parameters) do
      self:declare(parameter, parameter.type)
    end
    self:visit(node.body)
  end)
  if not always_returns(node.body) then complain(node, "%s may end without returning", node.name) end
end

function Checker:Block(node) self:scoped(self.visit_all, node) end
function Checker:Let(node) self:declare(node, self:type_of(node.value)) end
function Checker:Return(node) self:require(node.value, self.result) end
function Checker:Print(node) self:require(node.value, "int") end

local PLACES = set_of("Variable Index Field")

function Checker:Assign(node)
  if not PLACES[node.target.kind] then complain(node, "cannot assign to this") end
  self:require(node.value, node.operator and self:require(node.target, "int") or self:type_of(node.target))
  local symbol = node.target.symbol
  if symbol then
    symbol.reads, symbol.writes = symbol.reads - 1, symbol.writes + 1
    if symbol.counter then complain(node, "cannot assign to the loop counter %s", symbol.name) end
  end
end

function Checker:If(node)
  self:require(node.condition, "bool")
  self:visit(node.body)
  if node.alternative then self:visit(node.alternative) end
end

function Checker:loop_body(node)
  self.loops = self.loops + 1
  self:visit(node.body)
  self.loops = self.loops - 1
end

function Checker:While(node)
  self:require(node.condition, "bool")
  self:loop_body(node)
end

function Checker:For(node)
  self:require(node.first, "int")
  self:require(node.limit, "int")
  self:scoped(function()
    self:declare(node, "int")
    node.symbol.counter = true
    self:loop_body(node)
  end)
end

function Checker:Jump(node)
  if self.loops == 0 then complain(node, "%s outside a loop", node.word) end
end

function Checker:Literal(node) return node.type end
function Checker:Unary(node) return self:require(node.operand, node.operator == "!" and "bool" or "int") end

function Checker:Variable(node)
  node.symbol = self.scope:lookup(node.name) or complain(node, "unknown variable %s", node.name)
  node.symbol.reads = node.symbol.reads + 1
  return node.symbol.type
end

function Checker:Binary(node)
  local operator = OPERATORS[node.operator]
  self:require(node.right, operator.operand and self:require(node.left, operator.operand) or self:type_of(node.left))
  return operator.result
end

Checker.Logical = Checker.Binary

function Checker:Call(node)
  local callee = self.items[node.name] or complain(node, "unknown function %s", node.name)
  if #node.arguments ~= #callee.parameters then
    complain(node, "%s takes %d arguments, not %d", node.name, #callee.parameters, #node.arguments)
  end
  for i, argument in ipairs(node.arguments) do
    self:require(argument, callee.parameters[i].type)
  end
  node.callee = callee
  return callee.result
end

function Checker:Array(node)
  local element = self:type_of(node.arguments[1] or complain(node, "an array needs an element"))
  for i = 2, #node.arguments do
    self:require(node.arguments[i], element)
  end
  return "[" .. element .. "]"
end

function Checker:Index(node)
  local object = self:type_of(node.object)
  self:require(node.index, "int")
  return object:match("^%[(.*)%]$") or complain(node, "cannot index %s", object)
end

function Checker:Field(node)
  local struct = self.items[self:type_of(node.object)]
  for i, field in ipairs(struct and struct.parameters or {}) do
    if field.name == node.name then
      node.index = { kind = "Literal", value = i - 1, type = "int" }
      return field.type
    end
  end
  complain(node, "%s has no field %s", node.object.type, node.name)
end

---------------------------------------------------------------------------------------------------------------------
-- Tree interpreter: the oracle for everything below. A statement returns how it ended, or nothing.

local Interpreter = class(Visitor)

function Interpreter:init()
  self.output = {}
end

function Interpreter:Program(node)
  table.insert(self.output, self:invoke(node.main, {}))
  return self.output
end

function Interpreter:invoke(callee, arguments)
  if callee.kind == "Struct" then return arguments end
  local caller = self.frame
  self.frame = {}
  for i, parameter in ipairs(callee.parameters) do
    self.frame[parameter.symbol] = arguments[i]
  end
  local _, result = self:visit(callee.body)
  self.frame = caller
  return result
end

function Interpreter:Block(node)
  for _, statement in ipairs(node) do
    local exit, value = self:visit(statement)
    if exit then return exit, value end
  end
end

function Interpreter:place(node)
  if node.symbol then return self.frame, node.symbol end
  local object = self:visit(node.object)
  return object, self:visit(node.index) % #object + 1
end

function Interpreter:Assign(node)
  local holder, key = self:place(node.target)
  local old, value = holder[key], self:visit(node.value)
  holder[key] = node.operator and ARITHMETIC[OPERATORS[node.operator].op](old, value) or value
end

function Interpreter:If(node)
  local branch = self:visit(node.condition) == 1 and node.body or node.alternative
  if branch then return self:visit(branch) end
end

function Interpreter:While(node)
  while self:visit(node.condition) == 1 do
    local exit, value = self:visit(node.body)
    if exit == "return" then return exit, value end
    if exit == "break" then break end
  end
end

function Interpreter:For(node)
  for counter = self:visit(node.first), self:visit(node.limit) - 1 do
    self.frame[node.symbol] = counter
    local exit, value = self:visit(node.body)
    if exit == "return" then return exit, value end
    if exit == "break" then break end
  end
end

function Interpreter:Let(node) self.frame[node.symbol] = self:visit(node.value) end
function Interpreter:Return(node) return "return", self:visit(node.value) end
function Interpreter:Jump(node) return node.word end
function Interpreter:Print(node) table.insert(self.output, self:visit(node.value)) end
function Interpreter:Literal(node) return node.value end
function Interpreter:Variable(node) return self.frame[node.symbol] end
function Interpreter:Array(node) return self:visit_all(node.arguments) end
function Interpreter:Call(node) return self:invoke(node.callee, self:visit_all(node.arguments)) end
function Interpreter:Unary(node) return wrap(truth(node.operator == "!") - self:visit(node.operand)) end

function Interpreter:Index(node)
  local holder, key = self:place(node)
  return holder[key]
end

Interpreter.Field = Interpreter.Index

function Interpreter:Binary(node)
  local left = self:visit(node.left)
  return ARITHMETIC[OPERATORS[node.operator].op](left, self:visit(node.right))
end

function Interpreter:Logical(node)
  local left = self:visit(node.left)
  return left == OPERATORS[node.operator].decided_by and left or self:visit(node.right)
end

---------------------------------------------------------------------------------------------------------------------
-- Folder: evaluates constant expressions, propagates constant variables and drops branches that cannot run.

local Folder = class(Visitor)
local CHILDREN = { "target", "object", "index", "operand", "left", "right", "first", "limit", "condition", "body" }

local function literal(value, type)
  return { kind = "Literal", value = value, type = type }
end

local function constant(node)
  return node.kind == "Literal" and node.value or nil
end

function Folder:otherwise(node)
  for _, key in ipairs(CHILDREN) do
    if node[key] then node[key] = self:visit(node[key]) end
  end
  if type(node.value) == "table" then node.value = self:visit(node.value) end
  if node.arguments then node.arguments = self:visit_all(node.arguments) end
  for i, child in ipairs(node) do
    node[i] = self:visit(child)
  end
  return node
end

function Folder:Let(node)
  node.value = self:visit(node.value)
  if node.symbol.writes > 0 or not constant(node.value) then return node end
  node.symbol.constant = node.value
  return { kind = "Block" }
end

function Folder:Variable(node) return node.symbol.constant or node end

--- `-x` becomes `0 - x`, and `!x` becomes `1 - x`.
function Folder:Unary(node)
  local left = literal(truth(node.operator == "!"), node.type)
  return self:visit({ kind = "Binary", operator = "-", left = left, right = node.operand, type = node.type })
end

local IDENTITIES = { add = 0, sub = 0, mul = 1, div = 1 }

function Folder:Binary(node)
  self:otherwise(node)
  local op, left, right = OPERATORS[node.operator].op, constant(node.left), constant(node.right)
  if left and right then return literal(ARITHMETIC[op](left, right), node.type) end
  if left and COMMUTATIVE[op] then node.left, node.right, right = node.right, node.left, left end
  if right and right == IDENTITIES[op] then return node.left end
  return node
end

function Folder:Logical(node)
  local left = constant(self:otherwise(node).left)
  if not left then return node end
  return left == OPERATORS[node.operator].decided_by and node.left or node.right
end

function Folder:If(node)
  local condition = constant(self:otherwise(node).condition)
  node.alternative = node.alternative and self:visit(node.alternative)
  if not condition then return node end
  return condition == 1 and node.body or node.alternative or { kind = "Block" }
end

---------------------------------------------------------------------------------------------------------------------
-- Flow graphs. An instruction has an `op`, perhaps a `target` register and a `detail`, and its input registers as
-- its array part. The last instruction of a block is a `jump`, `branch` or `return`.

local PURE = copy(ARITHMETIC)
PURE.const, PURE.move = true, true
local REMOVABLE = copy(PURE)
REMOVABLE.load, REMOVABLE.new = true, true

local Graph = class()

function Graph:init(name)
  self.name, self.blocks, self.registers = name, {}, 0
end

function Graph:new_block()
  local block = { successors = {} }
  table.insert(self.blocks, block)
  return block
end

function Graph:new_register()
  self.registers = self.registers + 1
  return self.registers
end

function Graph:instructions()
  local block_index, index = 1, 0
  return function()
    index = index + 1
    if index > #self.blocks[block_index] then block_index, index = block_index + 1, 1 end
    local block = self.blocks[block_index]
    if block then return block[index], block end
  end
end

--- Puts the reachable blocks in reverse postorder, and finds their predecessors.
function Graph:order()
  local seen, postorder = {}, {}
  local function walk(block)
    seen[block], block.predecessors = true, {}
    for _, successor in backwards(block.successors) do
      if not seen[successor] then walk(successor) end
      table.insert(successor.predecessors, block)
    end
    table.insert(postorder, block)
  end
  walk(self.blocks[1])
  self.blocks = {}
  for _, block in backwards(postorder) do
    table.insert(self.blocks, block)
    block.number = #self.blocks
  end
end

local Lowering = class(Visitor)

function Lowering:emit(op, target, detail, ...)
  table.insert(self.block, { op = op, target = target, detail = detail, ... })
  return target
end

function Lowering:compute(op, detail, ...)
  return self:emit(op, self.graph:new_register(), detail, ...)
end

--- Ends the current block, and continues in `following`, or in a block that nothing reaches.
function Lowering:finish(op, input, successors, following)
  self:emit(op, nil, nil, input)
  self.block.successors = successors
  self.block = following or self.graph:new_block()
end

function Lowering:jump(target, following) self:finish("jump", nil, { target }, following) end

function Lowering:branch(node, yes, no, following)
  if node.kind ~= "Logical" then return self:finish("branch", self:visit(node), { yes, no }, following) end
  local middle = self.graph:new_block()
  if node.operator == "&&" then
    self:branch(node.left, middle, no, middle)
  else
    self:branch(node.left, yes, middle, middle)
  end
  self:branch(node.right, yes, no, following)
end

function Lowering:Program(node)
  return self:visit_all(filter(node, function(item) return item.kind == "Function" end))
end

function Lowering:Function(node)
  self.graph, self.homes = Graph(node.name), {}
  self.block = self.graph:new_block()
  for i, parameter in ipairs(node.parameters) do
    self.homes[parameter.symbol] = self:compute("param", i)
  end
  self:visit(node.body)
  self.graph:order()
  return self.graph
end

function Lowering:Block(node) self:visit_all(node) end
function Lowering:Let(node) self.homes[node.symbol] = self:compute("move", nil, self:visit(node.value)) end
function Lowering:Return(node) self:finish("return", self:visit(node.value), {}) end
function Lowering:Jump(node) self:jump(self.loop[node.word]) end
function Lowering:Print(node) self:emit("print", nil, nil, self:visit(node.value)) end

function Lowering:Assign(node)
  local target, op = node.target, node.operator and OPERATORS[node.operator].op
  if target.symbol then
    local home, value = self.homes[target.symbol], self:visit(node.value)
    self:emit("move", home, nil, op and self:compute(op, nil, home, value) or value)
  else
    local object = self:visit(target.object)
    local index = self:visit(target.index)
    local old = op and self:compute("load", nil, object, index)
    local value = self:visit(node.value)
    self:emit("store", nil, nil, object, index, op and self:compute(op, nil, old, value) or value)
  end
end

function Lowering:If(node)
  local yes, no, join = self.graph:new_block(), self.graph:new_block(), self.graph:new_block()
  self:branch(node.condition, yes, no, yes)
  self:visit(node.body)
  self:jump(join, no)
  if node.alternative then self:visit(node.alternative) end
  self:jump(join, join)
end

function Lowering:lower_loop(body, test, step)
  local graph, outer = self.graph, self.loop
  local header, inside, latch, exit = graph:new_block(), graph:new_block(), graph:new_block(), graph:new_block()
  self:jump(header, header)
  test(inside, exit)
  self.loop = { ["break"] = exit, continue = latch }
  self:visit(body)
  self.loop = outer
  self:jump(latch, latch)
  if step then step() end
  self:jump(header, exit)
end

function Lowering:While(node)
  self:lower_loop(node.body, function(inside, exit) self:branch(node.condition, inside, exit, inside) end)
end

function Lowering:For(node)
  local counter = self:compute("move", nil, self:visit(node.first))
  local limit = self:compute("move", nil, self:visit(node.limit))
  self.homes[node.symbol] = counter
  self:lower_loop(node.body, function(inside, exit)
    self:finish("branch", self:compute("lt", nil, counter, limit), { inside, exit }, inside)
  end, function()
    self:emit("add", counter, nil, counter, self:compute("const", 1))
  end)
end

function Lowering:Literal(node) return self:compute("const", node.value) end
function Lowering:Variable(node) return self.homes[node.symbol] end
function Lowering:Array(node) return self:compute("new", nil, unpack(self:visit_all(node.arguments))) end
function Lowering:Index(node) return self:compute("load", nil, unpack(self:visit_all({ node.object, node.index }))) end
Lowering.Field = Lowering.Index

function Lowering:Call(node)
  if node.callee.kind == "Struct" then return self:Array(node) end
  return self:compute("call", node.name, unpack(self:visit_all(node.arguments)))
end

function Lowering:Binary(node)
  local left = self:visit(node.left)
  return self:compute(OPERATORS[node.operator].op, nil, left, self:visit(node.right))
end

function Lowering:Logical(node)
  local yes, join = self.graph:new_block(), self.graph:new_block()
  local result = self:compute("const", 0)
  self:branch(node, yes, join, yes)
  self:emit("const", result, 1)
  self:jump(join, join)
  return result
end

---------------------------------------------------------------------------------------------------------------------
-- Optimizer

local passes = {}

--- Skips blocks that only jump, and merges a block into its only predecessor.
function passes.simplify_flow(graph)
  for _, block in ipairs(graph.blocks) do
    for i, successor in ipairs(block.successors) do
      while successor[1].op == "jump" and successor.successors[1].number > successor.number do
        successor = successor.successors[1]
      end
      block.successors[i] = successor
    end
  end
  graph:order()
  for _, block in ipairs(graph.blocks) do
    while not block.merged and #block.successors == 1 and #block.successors[1].predecessors == 1 do
      local absorbed = block.successors[1]
      table.remove(block)
      for _, instruction in ipairs(absorbed) do
        table.insert(block, instruction)
      end
      block.successors, absorbed.merged = absorbed.successors, true
    end
  end
  graph:order()
end

--- Within each block: propagates copies and constants, and reuses values that were already computed.
function passes.number_values(graph)
  for _, block in ipairs(graph.blocks) do
    local held, by_key, count = {}, {}, 0
    local function new_value(register)
      count = count + 1
      return { id = count, register = register }
    end

    for i, instruction in ipairs(block) do
      local op, target, inputs = instruction.op, instruction.target, {}
      for j, register in ipairs(instruction) do
        held[register] = held[register] or new_value(register)
        inputs[j] = held[register]
        if held[inputs[j].register] == inputs[j] then instruction[j] = inputs[j].register end
      end
      if ARITHMETIC[op] and inputs[1].constant and inputs[2].constant then
        instruction = { op = "const", target = target, detail = ARITHMETIC[op](inputs[1].constant, inputs[2].constant) }
        op = "const"
      elseif op == "branch" and inputs[1].constant then
        instruction, block.successors = { op = "jump" }, { block.successors[2 - inputs[1].constant] }
      end

      if op == "move" then
        held[target] = inputs[1]
      elseif PURE[op] then
        local key = instruction.detail
        if not key then
          local first, second = inputs[1].id, inputs[2].id
          if COMMUTATIVE[op] and first > second then first, second = second, first end
          key = op .. ":" .. first .. ":" .. second
        end
        local value = by_key[key]
        if value and held[value.register] == value then
          instruction = { op = "move", target = target, value.register }
        else
          value = new_value(target)
          value.constant, by_key[key] = instruction.detail, value
        end
        held[target] = value
      elseif target then
        held[target] = new_value(target)
      end
      block[i] = instruction
    end
  end
  graph:order()
end

local function find_dominators(graph)
  for _, block in ipairs(graph.blocks) do
    local dominator
    for _, other in ipairs(block.predecessors) do
      if other.number < block.number then
        dominator = dominator or other
        while dominator ~= other do
          if dominator.number > other.number then dominator = dominator.dominator else other = other.dominator end
        end
      end
    end
    block.dominator = dominator
  end
end

--- The blocks of the loop that `header` heads, in order; none if it heads no loop.
local function natural_loop(header)
  local work = filter(header.predecessors, function(block) return block.number >= header.number end)
  if #work == 0 then return work end
  local members, blocks = { [header] = true }, { header }
  while #work > 0 do
    local block = table.remove(work)
    if not members[block] then
      members[block], blocks[#blocks + 1] = true, block
      for _, predecessor in ipairs(block.predecessors) do
        work[#work + 1] = predecessor
      end
    end
  end
  table.sort(blocks, function(a, b) return a.number < b.number end)
  return blocks
end

local function retain(block, keep)
  local size, kept = #block, 0
  for i = 1, size do
    local instruction = block[i]
    block[i] = nil
    if keep(instruction) then
      kept = kept + 1
      block[kept] = instruction
    end
  end
  return kept < size
end

--- Moves pure instructions whose inputs do not change in a loop to the block that dominates it.
function passes.hoist_invariants(graph)
  find_dominators(graph)
  local definitions = setmetatable({}, { __index = function() return 0 end })
  for instruction in graph:instructions() do
    if instruction.target then definitions[instruction.target] = definitions[instruction.target] + 1 end
  end
  for _, header in backwards(graph.blocks) do
    local blocks, varying = natural_loop(header), {}
    for _, block in ipairs(blocks) do
      for _, instruction in ipairs(block) do
        if instruction.target then varying[instruction.target] = true end
      end
    end
    for _, block in ipairs(blocks) do
      retain(block, function(instruction)
        if not PURE[instruction.op] or definitions[instruction.target] > 1 then return true end
        for _, register in ipairs(instruction) do
          if varying[register] or definitions[register] > 1 then return true end
        end
        varying[instruction.target] = nil
        table.insert(header.dominator, #header.dominator, instruction)
        return false
      end)
    end
  end
end

local function step_backwards(live, instruction)
  if instruction.target then live[instruction.target] = nil end
  for _, register in ipairs(instruction) do
    live[register] = true
  end
end

local function analyze_liveness(graph)
  for _, block in ipairs(graph.blocks) do
    block.live_in, block.live_out, block.defined = {}, {}, {}
    for _, instruction in backwards(block) do
      step_backwards(block.live_in, instruction)
      if instruction.target then block.defined[instruction.target] = true end
    end
  end
  repeat
    local changed = false
    for _, block in backwards(graph.blocks) do
      for _, successor in ipairs(block.successors) do
        for register in pairs(successor.live_in) do
          if not block.live_out[register] then
            block.live_out[register], changed = true, true
            if not block.defined[register] then block.live_in[register] = true end
          end
        end
      end
    end
  until not changed
end

function passes.remove_dead_code(graph)
  analyze_liveness(graph)
  for _, block in ipairs(graph.blocks) do
    local live = copy(block.live_out)
    for _, instruction in backwards(block) do
      instruction.dead = REMOVABLE[instruction.op] and not live[instruction.target]
      if not instruction.dead then step_backwards(live, instruction) end
    end
    retain(block, function(instruction) return not instruction.dead end)
  end
end

local PIPELINE = {
  "simplify_flow", "number_values", "remove_dead_code", "hoist_invariants", "simplify_flow", "number_values",
  "remove_dead_code",
}

---------------------------------------------------------------------------------------------------------------------
-- Register allocation, by linear scan. What finds no machine register lives in a stack slot.

local MACHINE_REGISTERS = 8

local function live_intervals(graph)
  analyze_liveness(graph)
  local by_register, intervals, position = {}, {}, 0
  local function touch(register)
    local interval = by_register[register]
    if not interval then
      interval = { register = register, first = position }
      by_register[register], intervals[#intervals + 1] = interval, interval
    end
    interval.last = position
  end
  for _, block in ipairs(graph.blocks) do
    for register in pairs(block.live_in) do
      touch(register)
    end
    for _, instruction in ipairs(block) do
      for _, register in ipairs(instruction) do
        touch(register)
      end
      position = position + 1
      if instruction.target then touch(instruction.target) end
      position = position + 1
    end
    for register in pairs(block.live_out) do
      touch(register)
    end
  end
  table.sort(intervals, function(a, b)
    if a.first ~= b.first then return a.first < b.first end
    return a.register < b.register
  end)
  return intervals
end

local function allocate_registers(graph)
  local locations, free, active, slots = {}, {}, {}, 0
  for i = MACHINE_REGISTERS, 1, -1 do
    table.insert(free, "r" .. i)
  end
  for _, interval in ipairs(live_intervals(graph)) do
    while active[1] and active[1].last < interval.first do
      table.insert(free, locations[table.remove(active, 1).register])
    end
    local place = #active + 1
    while place > 1 and active[place - 1].last > interval.last do
      place = place - 1
    end
    table.insert(active, place, interval)
    if #free > 0 then
      locations[interval.register] = table.remove(free)
    else
      local victim = table.remove(active)
      slots = slots + 1
      locations[interval.register] = locations[victim.register]
      locations[victim.register] = "s" .. slots
    end
  end
  return locations
end

---------------------------------------------------------------------------------------------------------------------
-- Assembly text, a peephole pass over it, and the assembler

local function emit_assembly(graph, lines)
  local locations = allocate_registers(graph)
  local function label(block) return graph.name .. "." .. block.number end
  local function line(op, ...) lines[#lines + 1] = ("  %-6s %s"):format(op, table.concat({ ... }, ", ")) end

  lines[#lines + 1] = graph.name .. ":"
  for instruction, block in graph:instructions() do
    if instruction == block[1] then lines[#lines + 1] = label(block) .. ":" end
    local operands = map(instruction, function(register) return locations[register] end)
    local op, detail = instruction.op, instruction.detail
    if op == "branch" then
      line("unless", label(block.successors[2]), operands[1])
      line("jump", label(block.successors[1]))
    elseif op == "jump" then
      line("jump", label(block.successors[1]))
    else
      if detail then table.insert(operands, 1, type(detail) == "number" and ("#%d"):format(detail) or detail) end
      if instruction.target then table.insert(operands, 1, locations[instruction.target]) end
      line(op, unpack(operands))
    end
  end
end

local function peephole(lines)
  local kept = {}
  for i, line in ipairs(lines) do
    local destination = line:match("^  jump +(%S+)$")
    local redundant = destination and lines[i + 1] == destination .. ":" or line:find("^  move +(%w+), %1$")
    if not redundant then kept[#kept + 1] = line end
  end
  return kept
end

local function assemble(text)
  local code, labels, fixups = {}, {}, {}
  for line in text:gmatch("[^\n]+") do
    local op, operands = line:match("^%s+(%l+)%s+(.*)$")
    if op then
      local word = { op = op }
      for operand in operands:gmatch("[^, ]+") do
        local sigil, number = operand:match("^([#rs])(%-?%d+)$")
        word[#word + 1] = sigil and tonumber(number) + (sigil == "s" and MACHINE_REGISTERS or 0) or operand
        if not sigil then table.insert(fixups, { word = word, position = #word }) end
      end
      code[#code + 1] = word
    else
      labels[line:sub(1, -2)] = #code + 1
    end
  end
  for _, fixup in ipairs(fixups) do
    fixup.word[fixup.position] = assert(labels[fixup.word[fixup.position]], "undefined label")
  end
  return code, labels.main
end

---------------------------------------------------------------------------------------------------------------------
-- The register machine

local function gather(frame, word, from)
  local values = {}
  for i = from, #word do
    values[#values + 1] = frame[word[i]]
  end
  return values
end

local function execute(code, pc, arguments, output)
  local frame = {}
  while true do
    local word = code[pc]
    local op = word.op
    pc = pc + 1
    if ARITHMETIC[op] then
      frame[word[1]] = ARITHMETIC[op](frame[word[2]], frame[word[3]])
    elseif op == "const" then
      frame[word[1]] = word[2]
    elseif op == "move" then
      frame[word[1]] = frame[word[2]]
    elseif op == "unless" then
      if frame[word[2]] == 0 then pc = word[1] end
    elseif op == "jump" then
      pc = word[1]
    elseif op == "load" then
      local object = frame[word[2]]
      frame[word[1]] = object[frame[word[3]] % #object + 1]
    elseif op == "store" then
      local object = frame[word[1]]
      object[frame[word[2]] % #object + 1] = frame[word[3]]
    elseif op == "param" then
      frame[word[1]] = arguments[word[2]]
    elseif op == "new" then
      frame[word[1]] = gather(frame, word, 2)
    elseif op == "call" then
      frame[word[1]] = execute(code, word[2], gather(frame, word, 3), output)
    elseif op == "print" then
      output[#output + 1] = frame[word[1]]
    else
      assert(op == "return", op)
      return frame[word[1]]
    end
  end
end

---------------------------------------------------------------------------------------------------------------------
-- Source generator. Its programs are well typed and end: loops are counted, and calls go only to earlier functions,
-- from outside loops.

local Generator = class()

function Generator:init(random)
  self.random, self.lines, self.functions, self.names = random, {}, {}, 0
end

function Generator:write(format, ...)
  table.insert(self.lines, format:format(...))
end

function Generator:fresh_name()
  self.names = self.names + 1
  return self.random:word() .. "_" .. self.names
end

function Generator:variable(type, writable)
  local candidates = filter(self.visible, function(variable)
    return variable.type == type and not (writable and variable.fixed)
  end)
  return #candidates > 0 and self.random:pick(candidates).name
end

function Generator:place()
  local choice = self.random:int(1, 4)
  local array, body = choice == 1 and self:variable("[int]"), choice == 2 and self:variable("Body")
  if array then return ("%s[%s]"):format(array, self:int(1)) end
  if body then return body .. self.random:pick({ ".mass", ".at.x", ".at.y", ".trail[2]" }) end
  return self:variable("int", true)
end

function Generator:call(callee)
  local arguments = map(callee.types, function(type) return self:value(type, 1) end)
  return callee.name .. "(" .. table.concat(arguments, ", ") .. ")"
end

function Generator:int(depth)
  local random = self.random
  local choice = random:int(1, depth > 0 and 12 or 4)
  if choice == 1 then return (random:chance(20) and "0x%x" or "%d"):format(random:int(0, 40)) end
  if choice <= 4 then return self:variable("int") end
  if choice == 5 then return self:place() end
  if choice == 6 then return "-" .. self:int(depth - 1) end
  if choice == 7 and self.calls > 0 and self.loops == 0 and #self.functions > 0 then
    self.calls = self.calls - 1
    return self:call(random:pick(self.functions))
  end
  local left, operator = self:int(depth - 1), random:pick({ "+", "+", "-", "*", "*", "/", "%" })
  return ("(%s %s %s)"):format(left, operator, self:int(depth - 1))
end

function Generator:bool(depth)
  local random = self.random
  local choice = random:int(1, depth > 0 and 8 or 5)
  if choice == 1 then return self:variable("bool") or tostring(random:chance(50)) end
  if choice == 6 then return "!" .. self:bool(depth - 1) end
  if choice > 6 then
    local left = self:bool(depth - 1)
    return ("(%s %s %s)"):format(left, choice == 7 and "&&" or "||", self:bool(depth - 1))
  end
  local left, operator = self:int(1), random:pick({ "<", "<=", ">", ">=", "==", "!=" })
  return ("(%s %s %s)"):format(left, operator, self:int(1))
end

function Generator:value(type, depth)
  if type == "int" or type == "bool" then return self[type](self, depth) end
  local existing = self.random:chance(50) and self:variable(type)
  if existing then return existing end
  local numbers = map({ 1, 2, 3 }, function() return self:int(depth - 1) end)
  if type == "[int]" then return "[" .. table.concat(numbers, ", ") .. "]" end
  return ("Body(%s, Point(%s, %s), "):format(unpack(numbers)) .. self:value("[int]", 1) .. ")"
end

local TYPES = { "int", "int", "int", "bool", "[int]", "Body" }

function Generator:block(depth, counter)
  local outer = #self.visible
  if counter then table.insert(self.visible, { name = counter, type = "int", fixed = true }) end
  for _ = 1, self.random:int(1, 2 + depth) do
    self:statement(depth)
  end
  for i = #self.visible, outer + 1, -1 do
    self.visible[i] = nil
  end
end

function Generator:loop(depth)
  local counter, trips = self:fresh_name(), self.random:int(2, 5)
  self.loops = self.loops + 1
  if self.random:chance(70) then
    self:write("for %s in 0 .. %d {", counter, trips)
  else
    self:write("let %s = %d; while %s > 0 { %s -= 1;", counter, trips, counter, counter)
  end
  self:block(depth - 1, counter)
  self:write("}")
  self.loops = self.loops - 1
end

function Generator:statement(depth)
  local random = self.random
  local choice = random:int(1, depth > 0 and 12 or 8)
  if choice <= 3 then
    local variable = { name = self:fresh_name(), type = random:pick(TYPES) }
    self:write("let %s = %s;", variable.name, self:value(variable.type, 2))
    table.insert(self.visible, variable)
  elseif choice <= 6 then
    local place, operator = self:place(), random:pick({ "=", "+=", "-=", "*=" })
    self:write("%s %s %s;", place, operator, self:int(2))
  elseif choice == 7 then
    self:write("print %s; // progress", self:int(2))
  elseif choice == 8 then
    local exit = self.loops > 0 and random:pick({ "break", "continue" }) or "return " .. self:int(1)
    self:write("if %s { %s; }", self:bool(1), exit)
  elseif choice <= 10 then
    self:write("if %s {", self:bool(2))
    self:block(depth - 1)
    while random:chance(25) do
      self:write("} else if %s {", self:bool(1))
      self:block(depth - 1)
    end
    if random:chance(50) then
      self:write("} else {")
      self:block(depth - 1)
    end
    self:write("}")
  else
    self:loop(depth)
  end
end

function Generator:program(size)
  self:write("struct Point { x: int, y: int }")
  self:write("struct Body { mass: int, at: Point, trail: [int] }")
  for _ = 1, size do
    local callee = { name = self:fresh_name(), types = { "int" } }
    for i = 2, self.random:int(1, 4) do
      callee.types[i] = self.random:pick(TYPES)
    end
    self.visible = map(callee.types, function(type) return { name = self:fresh_name(), type = type } end)
    self.loops, self.calls = 0, 2
    self:write("fn %s(%s) -> int {", callee.name, format_parameters(self.visible))
    for _ = 1, 4 do
      self:statement(2)
    end
    self:write("return %s; }", self:int(2))
    table.insert(self.functions, callee)
  end
  self.visible = { { name = "total", type = "int" } }
  self:write("fn main() -> int { let total = 1;")
  for _, callee in ipairs(self.functions) do
    self:write("total += %s;", self:call(callee))
  end
  self:write("return total; }")
  return table.concat(self.lines, "\n")
end

---------------------------------------------------------------------------------------------------------------------
-- Driver

local random, checksum = support.Random(12), support.Checksum()
local totals = { instructions = 0, warnings = 0, rejected = 0 }

local function compile_and_run(source)
  local formatted = Formatter():visit(Parser(source):program())
  local program = Parser(formatted):program()
  for _, warning in ipairs(Checker():visit(program)) do
    totals.warnings = totals.warnings + 1
    checksum:text(tostring(warning))
  end
  local expected = Interpreter():visit(program)

  local lines = {}
  for _, graph in ipairs(Lowering():visit(Folder():visit(program))) do
    for _, name in ipairs(PIPELINE) do
      passes[name](graph)
    end
    emit_assembly(graph, lines)
  end
  local assembly = table.concat(peephole(lines), "\n")
  local code, entry = assemble(assembly)
  local output = {}
  table.insert(output, execute(code, entry, {}, output))

  assert(#output == #expected, "the compiled program prints a different number of values")
  for i, value in ipairs(output) do
    assert(value == expected[i], "the compiled program prints a different value")
    checksum:number(value)
  end
  checksum:text(assembly)
  totals.instructions = totals.instructions + #code
end

local MISTAKES = {
  { "return total", "return totl" },
  { "total = 1", "total = true" },
  { "mass: int", "mass: float" },
  { "%-> int {", "-> int" },
  { "total %+=", "total @=" },
  { "return total;", "break;" },
}

for round = 1, support.scaled(80) do
  local source = Generator(random):program(math.min(random:int(3, 8), support.scaled(100)))
  compile_and_run(source)
  if round % 4 == 1 then
    local mistake = random:pick(MISTAKES)
    local ok, failure = pcall(compile_and_run, (source:gsub(mistake[1], mistake[2], 1)))
    assert(not ok and getmetatable(failure) == Diagnostic, failure)
    totals.rejected = totals.rejected + 1
    checksum:text(tostring(failure))
  end
end
checksum:report("%d instructions, %d warnings, %d programs rejected",
  totals.instructions, totals.warnings, totals.rejected)
