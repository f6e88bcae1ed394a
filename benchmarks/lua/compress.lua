-- Compresses server logs with LZW and with move-to-front and Huffman coding, and expands them again.
-- Stresses `string.byte` and `string.char`, short concatenations as keys, integer arithmetic and arrays.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class
local floor = math.floor

local POWERS = { [0] = 1 }
for i = 1, 40 do
  POWERS[i] = POWERS[i - 1] * 2
end

local BitWriter = class()

function BitWriter:init()
  self.bytes, self.pending, self.count = {}, 0, 0
end

function BitWriter:write(value, width)
  self.pending, self.count = self.pending + value * POWERS[self.count], self.count + width
  while self.count >= 8 do
    self.bytes[#self.bytes + 1] = string.char(self.pending % 256)
    self.pending, self.count = floor(self.pending / 256), self.count - 8
  end
end

function BitWriter:finish()
  self:write(0, 7)
  return table.concat(self.bytes)
end

local BitReader = class()

function BitReader:init(data)
  self.data, self.position, self.pending, self.count = data, 1, 0, 0
end

function BitReader:read(width)
  while self.count < width do
    local byte = self.data:byte(self.position) or error("truncated data", 0)
    self.pending = self.pending + byte * POWERS[self.count]
    self.position, self.count = self.position + 1, self.count + 8
  end
  local value = self.pending % POWERS[width]
  self.pending, self.count = floor(self.pending / POWERS[width]), self.count - width
  return value
end

local lzw = { WIDTH = 12, STOP = 4095 }

function lzw.encode(text)
  local codes, next_code, writer = {}, 256, BitWriter()
  for byte = 0, 255 do
    codes[string.char(byte)] = byte
  end
  local phrase = ""
  for i = 1, #text do
    local char = text:sub(i, i)
    local longer = phrase .. char
    if codes[longer] then
      phrase = longer
    else
      writer:write(codes[phrase], lzw.WIDTH)
      if next_code < lzw.STOP then codes[longer], next_code = next_code, next_code + 1 end
      phrase = char
    end
  end
  if phrase ~= "" then writer:write(codes[phrase], lzw.WIDTH) end
  writer:write(lzw.STOP, lzw.WIDTH)
  return writer:finish()
end

function lzw.decode(data)
  local phrases, reader, out, previous = {}, BitReader(data), {}, nil
  for byte = 0, 255 do
    phrases[byte] = string.char(byte)
  end
  while true do
    local code = reader:read(lzw.WIDTH)
    if code == lzw.STOP then return table.concat(out) end
    local phrase = phrases[code] or previous .. previous:sub(1, 1)
    table.insert(out, phrase)
    if previous then phrases[#phrases + 1] = previous .. phrase:sub(1, 1) end
    previous = phrase
  end
end

local huffman = {}

local function build_tree(text)
  local counts, leaves, branches = {}, {}, {}
  for i = 1, #text do
    local byte = text:byte(i)
    counts[byte] = (counts[byte] or 0) + 1
  end
  for byte, count in pairs(counts) do
    table.insert(leaves, { byte = byte, weight = count })
  end
  table.sort(leaves, function(a, b) return a.weight < b.weight or a.weight == b.weight and a.byte < b.byte end)
  local function lightest()
    local from_leaves = leaves[1] and (not branches[1] or leaves[1].weight <= branches[1].weight)
    return table.remove(from_leaves and leaves or branches, 1)
  end
  while #leaves + #branches > 1 do
    local zero = lightest()
    local one = lightest()
    table.insert(branches, { zero = zero, one = one, weight = zero.weight + one.weight })
  end
  return lightest()
end

function huffman.encode(text)
  local writer, codes = BitWriter(), {}
  local function describe(tree, bits, width)
    if tree.byte then
      writer:write(1 + tree.byte * 2, 9)
      codes[tree.byte] = { bits = bits, width = width }
    else
      writer:write(0, 1)
      describe(tree.zero, bits, width + 1)
      describe(tree.one, bits + POWERS[width], width + 1)
    end
  end
  writer:write(#text, 24)
  describe(build_tree(text), 0, 0)
  for i = 1, #text do
    local code = codes[text:byte(i)]
    writer:write(code.bits, code.width)
  end
  return writer:finish()
end

function huffman.decode(data)
  local reader, out = BitReader(data), {}
  local function read_tree()
    if reader:read(1) == 1 then return { char = string.char(reader:read(8)) } end
    local zero = read_tree()
    return { zero = zero, one = read_tree() }
  end
  local length = reader:read(24)
  local root = read_tree()
  for i = 1, length do
    local tree = root
    while not tree.char do
      tree = reader:read(1) == 0 and tree.zero or tree.one
    end
    out[i] = tree.char
  end
  return table.concat(out)
end

local move_to_front = {}

local function alphabet()
  local bytes = {}
  for i = 1, 256 do
    bytes[i] = i - 1
  end
  return bytes
end

function move_to_front.encode(text)
  local recent = alphabet()
  return (text:gsub(".", function(char)
    local byte, rank, carried = char:byte(), 1, recent[1]
    while carried ~= byte do
      rank = rank + 1
      recent[rank], carried = carried, recent[rank]
    end
    recent[1] = byte
    return string.char(rank - 1)
  end))
end

function move_to_front.decode(data)
  local recent, out = alphabet(), {}
  for i = 1, #data do
    local rank = data:byte(i) + 1
    local byte = recent[rank]
    for slot = rank, 2, -1 do
      recent[slot] = recent[slot - 1]
    end
    recent[1], out[i] = byte, string.char(byte)
  end
  return table.concat(out)
end

local function pipeline(first, ...)
  if select("#", ...) == 0 then return first end
  local rest = pipeline(...)
  return {
    encode = function(text) return rest.encode(first.encode(text)) end,
    decode = function(data) return first.decode(rest.decode(data)) end,
  }
end

local random, checksum = support.Random(10), support.Checksum()
local CODECS = { lzw, huffman, pipeline(move_to_front, huffman), pipeline(lzw, huffman) }
local paths = {}
for i = 1, 20 do
  paths[i] = "/" .. random:word() .. "/" .. random:word()
end

local plain, packed = 0, 0
for _ = 1, support.scaled(15) do
  local lines = {}
  for i = 1, math.min(250, support.scaled(2500, 3)) do
    lines[i] = ('10.0.%d.%d [12:%02d:%02d] "%s %s" %d %d'):format(random:int(0, 3), random:int(1, 40), floor(i / 60),
      i % 60, random:pick({ "GET", "GET", "POST" }), random:pick(paths), random:pick({ 200, 200, 304, 404 }),
      random:int(0, 5000))
  end
  local log = table.concat(lines, "\n")
  for _, codec in ipairs(CODECS) do
    local data = codec.encode(log)
    assert(codec.decode(data) == log, "a log changed on its round trip")
    checksum:text(data)
    plain, packed = plain + #log, packed + #data
  end
end
checksum:report("%d bytes packed into %d", plain, packed)
