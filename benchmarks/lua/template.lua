-- A template engine that compiles to closures, with filters, loops, conditions and includes, rendering shop pages.
-- Stresses closures, `gsub`, scopes chained by `__index`, varargs and concatenation.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local unpack = table.unpack or unpack

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;" }

local filters = { upper = string.upper, join = table.concat }

function filters.title(text)
  return (text:gsub("(%a)(%w*)", function(first, rest) return first:upper() .. rest end))
end

function filters.slug(text)
  return (text:lower():gsub("%W+", "-"):gsub("%-$", ""))
end

function filters.truncate(text, length)
  return #text > length and text:sub(1, length - 3) .. "..." or text
end

function filters.money(cents)
  local whole = tostring(math.floor(cents / 100)):reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^,", "")
  return ("$%s.%02d"):format(whole, cents % 100)
end

function filters.default(value, fallback) return value or fallback end
function filters.length(list) return #list end
function filters.above(value, limit) return value > limit end
function filters.stars(count) return ("*"):rep(count) .. ("."):rep(5 - count) end
function filters.plural(count, noun) return count .. " " .. noun .. (count == 1 and "" or "s") end

local function trim(text)
  return text:match("^%s*(.-)%s*$")
end

local function compile_path(path)
  local names = {}
  for name in path:gmatch("[%w_]+") do
    names[#names + 1] = name
  end
  return function(scope)
    local value = scope
    for _, name in ipairs(names) do
      value = value[name]
      if value == nil then return nil end
    end
    return value
  end
end

--- Compiles `path | filter:argument:argument | filter`.
local function compile_expression(source)
  local path, pipeline = source:match("^([^|]+)(.*)$")
  local evaluate = compile_path(path)
  for stage in pipeline:gmatch("|([^|]+)") do
    local name, rest = trim(stage):match("^(%w+)(.*)$")
    local filter = filters[name] or error("unknown filter " .. name, 0)
    local input, arguments = evaluate, {}
    for argument in rest:gmatch(":([^:]+)") do
      table.insert(arguments, tonumber(argument) or argument:match('^"(.*)"$'))
    end
    evaluate = function(scope) return filter(input(scope), unpack(arguments)) end
  end
  return evaluate
end

local function tokens(source)
  local position = 1
  return function()
    if position > #source then return nil end
    local first, last, kind, body = source:find("{([{%%])(.-)[}%%]}", position)
    if first == position then
      position = last + 1
      return kind == "{" and "output" or "tag", trim(body)
    end
    local text = source:sub(position, first and first - 1)
    position = position + #text
    return "text", text
  end
end

local Engine = support.class()
local tags = {}

function Engine:init(sources)
  self.compiled = setmetatable({}, {
    __index = function(cache, name)
      local source = sources[name] or error("no template named " .. name, 0)
      cache[name] = self:block(tokens(source))
      return cache[name]
    end,
  })
end

--- Compiles up to `else`, `end` or the end of the source. Returns the renderer and the word that stopped it.
function Engine:block(next_token)
  local parts, closer = {}, nil
  for kind, body in next_token do
    if kind == "text" then
      parts[#parts + 1] = function(_, write) write(body) end
    elseif kind == "output" then
      local evaluate = compile_expression(body)
      parts[#parts + 1] = function(scope, write) write((tostring(evaluate(scope)):gsub('[&<>"]', ENTITIES))) end
    elseif body == "else" or body == "end" then
      closer = body
      break
    else
      local name, rest = body:match("^(%a+)%s*(.*)$")
      parts[#parts + 1] = tags[name](self, rest, next_token)
    end
  end
  return function(scope, write)
    for i = 1, #parts do
      parts[i](scope, write)
    end
  end, closer
end

tags["if"] = function(engine, source, next_token)
  local condition = compile_expression(source)
  local consequent, closer = engine:block(next_token)
  local alternative = closer == "else" and engine:block(next_token)
  return function(scope, write)
    if condition(scope) then
      return consequent(scope, write)
    elseif alternative then
      return alternative(scope, write)
    end
  end
end

tags["for"] = function(engine, source, next_token)
  local name, expression = source:match("^([%w_]+) in (.+)$")
  local evaluate, body = compile_expression(expression), engine:block(next_token)
  return function(scope, write)
    local items, parent = evaluate(scope), { __index = scope }
    for index, item in ipairs(items) do
      local loop = { index = index, odd = index % 2 == 1, last = index == #items }
      body(setmetatable({ [name] = item, loop = loop }, parent), write)
    end
  end
end

function tags.include(engine, name)
  return function(scope, write) return engine.compiled[name](scope, write) end
end

function Engine:render(name, context)
  local buffer = {}
  self.compiled[name](context, function(text) buffer[#buffer + 1] = text end)
  return table.concat(buffer)
end

local SOURCES = {
  page = [[
<title>{{ shop.name | title }}: {{ category | upper }}</title>
{% include header %}
<p>{{ products | length | plural:"product" }}</p>
<table>{% for product in products %}{% include row %}{% end %}</table>
]],
  header = [[
<nav>{% for link in shop.links %}<a href="/{{ link | slug }}">{{ link }}</a>{% if loop.last %}{% else %} / {% end %}
{% end %}{% if user %}Hello, {{ user.name | title }}{% else %}Sign in to {{ shop.name }}{% end %}</nav>]],
  row = [[
<tr class="{% if loop.odd %}odd{% else %}even{% end %}"><td>{{ loop.index }}</td>
<td><a href="/{{ category }}/{{ product.name | slug }}">{{ product.name | title | truncate:24 }}</a></td>
<td>{{ product.price | money }}{% if product.stock | above:0 %} ({{ product.stock }} left){% end %}</td>
<td>{{ product.maker.name | default:"unknown" }}; {{ product.tags | join:", " }}</td>
<td>{% for review in product.reviews %}{% include review %}{% end %}</td></tr>]],
  review = [[<q title="{{ product.name }}">{{ review.score | stars }} {{ review.text | truncate:30 }}</q>]],
}

local random, checksum = support.Random(2), support.Checksum()
local shop = { name = "nuts & bolts", links = { "Home", "New <this week>", "Gift Cards", "Help!" } }

local catalogue = {}
for i = 1, support.scaled(400, 5) do
  local reviews = {}
  for j = 1, random:int(0, 3) do
    reviews[j] = { score = random:int(0, 5), text = ('"%s" > %s'):format(random:word(), random:word()) }
  end
  catalogue[i] = {
    name = random:word() .. random:pick({ " ", " & ", " for " }) .. random:word(),
    price = random:int(99, 2500000),
    stock = random:int(0, 4),
    maker = random:chance(60) and { name = random:word() } or nil,
    tags = { random:word(), random:word() },
    reviews = reviews,
  }
end

local engine
local bytes = 0
for request = 1, support.scaled(3000, 2) do
  if request % 50 == 1 then engine = Engine(SOURCES) end
  local products = {}
  for i = 1, random:int(1, 20) do
    products[i] = random:pick(catalogue)
  end
  local user = random:chance(50) and { name = random:word() } or nil
  local page = engine:render("page", { shop = shop, user = user, category = random:word(), products = products })
  checksum:text(page)
  bytes = bytes + #page
end
checksum:report("%d bytes rendered", bytes)
