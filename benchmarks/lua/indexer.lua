-- A full-text search engine: tokenizes and stems articles, builds an inverted index and a trie, and answers
-- ranked, phrase, prefix and misspelt queries. Stresses `gmatch`, large string-keyed tables and sorting.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))

local function set(words)
  local members = {}
  for word in words:gmatch("%S+") do
    members[word] = true
  end
  return members
end

local STOP_WORDS = set("the of and a to in is that with for")
local SUFFIXES = { { "ies$", "y" }, { "ing$", "" }, { "ed$", "" }, { "ly$", "" }, { "([^s])s$", "%1" } }

local function stem(word)
  if #word <= 4 then return word end
  for _, rule in ipairs(SUFFIXES) do
    local stemmed, count = word:gsub(rule[1], rule[2])
    if count > 0 then return stemmed end
  end
  return word
end

local function terms_of(text)
  local terms = {}
  for word in text:gsub("%b<>", " "):lower():gmatch("%a+") do
    if not STOP_WORDS[word] then table.insert(terms, stem(word)) end
  end
  return terms
end

local function edit_distance(a, b)
  local previous = {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local current = { [0] = i }
    for j = 1, #b do
      local cost = a:byte(i) == b:byte(j) and 0 or 1
      current[j] = math.min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
    end
    previous = current
  end
  return previous[#b]
end

local Index = support.class()

function Index:init()
  self.postings, self.lengths, self.trie = {}, {}, { children = {} }
end

function Index:add_term(term)
  local node = self.trie
  for letter in term:gmatch(".") do
    node.children[letter] = node.children[letter] or { children = {} }
    node = node.children[letter]
  end
  node.term = term
  self.postings[term] = {}
  return self.postings[term]
end

function Index:add(text)
  local document, terms = #self.lengths + 1, terms_of(text)
  self.lengths[document] = #terms
  for position, term in ipairs(terms) do
    local postings = self.postings[term] or self:add_term(term)
    local last = postings[#postings]
    if last and last.document == document then
      table.insert(last.positions, position)
    else
      table.insert(postings, { document = document, positions = { position } })
    end
  end
end

function Index:complete(prefix)
  local node, found = self.trie, {}
  for i = 1, #prefix do
    node = node.children[prefix:sub(i, i)]
    if not node then return found end
  end
  local pending = { node }
  while #pending > 0 do
    local branch = table.remove(pending)
    if branch.term then table.insert(found, branch.term) end
    for _, child in pairs(branch.children) do
      table.insert(pending, child)
    end
  end
  table.sort(found)
  return found
end

function Index:correct(word)
  local best, best_distance = word, 3
  for _, candidate in ipairs(self:complete(word:sub(1, 3))) do
    if math.abs(#candidate - #word) < best_distance then
      local distance = edit_distance(word, candidate)
      if distance < best_distance then best, best_distance = candidate, distance end
    end
  end
  return best
end

function Index:search(query)
  local scores = {}
  for _, term in ipairs(terms_of(query)) do
    local postings = self.postings[term] or self.postings[self:correct(term)] or {}
    local rarity = math.sqrt(#self.lengths / (1 + #postings))
    for _, posting in ipairs(postings) do
      local count, document = #posting.positions, posting.document
      scores[document] = (scores[document] or 0) + rarity * count / (count + 0.5 + self.lengths[document] / 100)
    end
  end
  local results = {}
  for document, score in pairs(scores) do
    results[#results + 1] = { document = document, score = score }
  end
  table.sort(results, function(a, b)
    if a.score ~= b.score then return a.score > b.score end
    return a.document < b.document
  end)
  return results
end

function Index:count_phrase(phrase)
  local starts
  for offset, term in ipairs(terms_of(phrase)) do
    local surviving = {}
    for _, posting in ipairs(self.postings[term] or {}) do
      for _, position in ipairs(posting.positions) do
        local key = posting.document * 1000 + position - offset
        surviving[key] = not starts or starts[key]
      end
    end
    starts = surviving
  end
  local count = 0
  for _ in pairs(starts or {}) do
    count = count + 1
  end
  return count
end

local random, checksum = support.Random(6), support.Checksum()
local vocabulary = {}
for i = 1, support.scaled(6000, 30) do
  vocabulary[i] = random:word()
end
local FILLERS, ENDINGS = { "the", "of", "and", "with", "in" }, { "", "", "", "s", "ing", "ed", "ly", "ies" }

local function word()
  local skewed = random:int(1, random:int(1, random:int(1, #vocabulary)))
  return vocabulary[skewed] .. random:pick(ENDINGS)
end

local function sentence()
  local words = {}
  for i = 1, random:int(4, 14) do
    words[i] = random:chance(25) and random:pick(FILLERS) or word()
    if random:chance(4) then words[i] = "<em>" .. words[i] .. "</em>," end
  end
  return table.concat(words, " "):gsub("^%l", string.upper) .. "."
end

local index, hits = Index(), 0
for _ = 1, support.scaled(700, 2) do
  local sentences = {}
  for i = 1, random:int(4, 16) do
    sentences[i] = sentence()
  end
  index:add(table.concat(sentences, " "))

  local results = index:search(("%s %s %s"):format(word(), word(), (word():gsub("^(....).", "%1x"))))
  for rank = 1, math.min(5, #results) do
    checksum:number(results[rank].document + results[rank].score)
  end
  hits = hits + #results + index:count_phrase(sentences[1]:match("^%S+ %S+ %S+"))
  checksum:text(table.concat(index:complete(word():sub(1, 5)), ","))
end
checksum:report("%d articles, %d hits", #index.lengths, hits)
