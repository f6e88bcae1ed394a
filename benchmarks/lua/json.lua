-- A JSON codec: encodes generated API responses, decodes them again, and rejects damaged ones.
-- Stresses patterns, string building, recursion, sorting keys and short-lived tables.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))

local json = { null = setmetatable({}, { __tostring = function() return "null" end }) }

local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
local UNESCAPES = { ['"'] = '"', ["\\"] = "\\", ["/"] = "/", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

local function escape(char)
  return ESCAPES[char] or string.format("\\u%04x", char:byte())
end

local encoders = {}

local function encode(value, out, indent)
  local encoder = encoders[type(value)] or error("cannot encode a " .. type(value))
  encoder(value, out, indent)
end

function encoders.string(value, out)
  out[#out + 1] = '"' .. value:gsub('[%c"\\]', escape) .. '"'
end

function encoders.number(value, out)
  out[#out + 1] = string.format(value == math.floor(value) and "%d" or "%.14g", value)
end

function encoders.boolean(value, out)
  out[#out + 1] = tostring(value)
end

function encoders.table(value, out, indent)
  if value == json.null then
    out[#out + 1] = tostring(value)
    return
  end
  local inner = indent and indent .. "  "
  local separator = "," .. (inner or "")
  if value[1] ~= nil or next(value) == nil then
    out[#out + 1] = "["
    for i, item in ipairs(value) do
      out[#out + 1] = i > 1 and separator or inner or ""
      encode(item, out, inner)
    end
    out[#out + 1] = (indent or "") .. "]"
  else
    local keys = {}
    for key in pairs(value) do
      table.insert(keys, key)
    end
    table.sort(keys)
    out[#out + 1] = "{"
    for i, key in ipairs(keys) do
      out[#out + 1] = i > 1 and separator or inner or ""
      encoders.string(key, out)
      out[#out + 1] = indent and ": " or ":"
      encode(value[key], out, inner)
    end
    out[#out + 1] = (indent or "") .. "}"
  end
end

function json.encode(value, options)
  local out = {}
  encode(value, out, options and options.pretty and "\n" or nil)
  return table.concat(out)
end

local Decoder = support.class()

function Decoder:init(text)
  self.text = text
  self.position = 1
end

function Decoder:fail(message, ...)
  local _, newlines = self.text:sub(1, self.position):gsub("\n", "")
  error({ line = newlines + 1, offset = self.position, message = message:format(...) })
end

--- Skips white space and returns the next character, without consuming it.
function Decoder:peek()
  self.position = self.text:find("%S", self.position) or #self.text + 1
  return self.text:sub(self.position, self.position)
end

function Decoder:accept(char)
  if self:peek() ~= char then return false end
  self.position = self.position + 1
  return true
end

function Decoder:expect(char)
  if not self:accept(char) then self:fail("expected '%s'", char) end
end

function Decoder:string()
  self:expect('"')
  local text, result = self.text, ""
  while true do
    local stop = text:find('["\\]', self.position) or self:fail("unfinished string")
    result = result .. text:sub(self.position, stop - 1)
    self.position = stop + 1
    if text:byte(stop) == 34 then return result end
    local digits = text:match("^u00([0-7]%x)", self.position)
    if digits then
      result = result .. string.char(tonumber(digits, 16))
      self.position = stop + 6
    else
      result = result .. (UNESCAPES[text:sub(stop + 1, stop + 1)] or self:fail("bad escape"))
      self.position = stop + 2
    end
  end
end

function Decoder:array()
  local array = {}
  if self:accept("]") then return array end
  repeat
    array[#array + 1] = self:value()
  until not self:accept(",")
  self:expect("]")
  return array
end

function Decoder:object()
  local object = {}
  if self:accept("}") then return object end
  repeat
    local key = self:string()
    self:expect(":")
    object[key] = self:value()
  until not self:accept(",")
  self:expect("}")
  return object
end

local LITERALS = { ["true"] = true, ["false"] = false, null = json.null }

function Decoder:value()
  local char = self:peek()
  if char == '"' then
    return self:string()
  elseif char == "{" or char == "[" then
    self.position = self.position + 1
    return char == "{" and self:object() or self:array()
  end
  local word = self.text:match("^[%w.+-]+", self.position) or self:fail("unexpected '%s'", char)
  local value = LITERALS[word]
  if value == nil then
    value = word:find("^%-?%d") and tonumber(word) or self:fail("bad literal '%s'", word)
  end
  self.position = self.position + #word
  return value
end

function json.decode(text)
  local decoder = Decoder(text)
  local value = decoder:value()
  if decoder:peek() ~= "" then decoder:fail("text after the value") end
  return value
end

local function equal(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  for key, value in pairs(a) do
    if not equal(value, b[key]) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

local random, checksum = support.Random(1), support.Checksum()

local function list(count, make, ...)
  local items = {}
  for i = 1, count do
    items[i] = make(...)
  end
  return items
end

local function word() return random:word() end

local function comment(depth)
  return {
    author = word(),
    body = table.concat(list(random:int(2, 8), word), " ") .. random:pick({ ".", '"!"', "\n\t--", "\1\\" }),
    votes = random:int(-20, 500),
    replies = depth > 0 and list(random:int(0, 2), comment, depth - 1) or nil,
  }
end

local function post()
  return {
    id = random:int(1, 1000000),
    title = word() .. " " .. word(),
    published = random:chance(70),
    editor = random:chance(30) and { name = word(), karma = random:int(0, 9999) / 8 } or json.null,
    location = { random:int(-9000, 9000) / 100, random:int(-18000, 18000) / 100 },
    tags = list(random:int(0, 4), word),
    comments = list(random:int(0, 3), comment, 2),
  }
end

local bytes, rejected = 0, 0
for page = 1, support.scaled(1000, 2) do
  local response = { page = page, status = "ok", posts = list(random:int(2, 6), post) }
  local text = json.encode(response, { pretty = page % 3 == 0 })
  assert(equal(response, json.decode(text)), "a document changed on its round trip")
  checksum:text(text)
  bytes = bytes + #text
  if page % 2 == 0 then
    local cut = random:int(1, #text)
    local ok, failure = pcall(json.decode, text:sub(1, cut - 1) .. "?" .. text:sub(cut + 1))
    if not ok then
      rejected = rejected + 1
      checksum:text(("%d:%d: %s"):format(failure.line, failure.offset, failure.message))
    end
  end
end
checksum:report("%d bytes, %d documents rejected", bytes, rejected)
