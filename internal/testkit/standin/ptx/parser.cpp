// The grammar of PTX. It knows directives, and no instruction.
#include <bit>
#include <charconv>

#include "syntax.h"
#include "tokens.h"

namespace ptx {
namespace {

// No variable is larger, so that sums of sizes cannot overflow.
constexpr size_t max_variable_bytes = 1 << 24;

std::optional<Space> space_named(std::string_view word) {
  if (word == ".reg") return Space::reg;
  if (word == ".global" || word == ".const") return Space::global;
  if (word == ".shared") return Space::shared;
  if (word == ".local") return Space::local;
  if (word == ".param") return Space::param;
  return {};
}

// 0 unless the word is a type such as .b32.
size_t type_bytes(std::string_view word) {
  if (word == ".f16x2") return 4;
  if (word.size() < 3 || std::string_view("bsuf").find(word[1]) == word.npos) return 0;
  const std::string_view bits = word.substr(2);
  return bits == "8" ? 1 : bits == "16" ? 2 : bits == "32" ? 4 : bits == "64" ? 8 : 0;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  Source module() {
    Source source;
    while (!tokens_.peek().empty()) directive(source);
    if (!source.version || !source.target) tokens_.refuse("missing .version or .target directive");
    source.lines = tokens_.line();
    return source;
  }

 private:
  void directive(Source& source) {
    if (tokens_.accept(".version")) {
      const std::string_view word = tokens_.take();
      const size_t dot = word.find('.');
      source.version = 10 * digits(word.substr(0, dot), 10) + digits(word.substr(dot + 1), 10);
    } else if (tokens_.accept(".target")) {
      std::string_view word = tokens_.take();
      if (!word.starts_with("sm_")) unknown("target", word);
      if (word.ends_with('a')) word.remove_suffix(1);
      source.target = digits(word.substr(3), 10);
      if (tokens_.accept(",")) tokens_.expect("debug");
    } else if (tokens_.accept(".address_size")) {
      tokens_.expect("64");
    } else if (tokens_.peek() == ".file") {
      tokens_.skip_line();
    } else if (tokens_.accept(".section")) {  // for debuggers
      while (tokens_.take() != "}") continue;
    } else if (tokens_.accept(".visible") || tokens_.accept(".weak") || tokens_.accept(".extern")) {
      return;  // nothing is linked
    } else if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") {
      if (Function parsed = function(); !parsed.body.empty()) source.functions.push_back(std::move(parsed));
    } else if (space_named(tokens_.peek())) {
      declarations(source.variables);
    } else {
      unknown("directive", tokens_.peek());
    }
  }

  Function function() {
    Function function;
    function.line = tokens_.line();
    function.is_entry = tokens_.take() == ".entry";
    function.results = parameters();
    function.name = name();
    function.parameters = parameters();
    while (tokens_.peek().starts_with('.')) tuning(function);
    if (tokens_.accept(";")) return function;
    if (tokens_.peek() != "{") tokens_.expect("{");
    int depth = 0;
    do {
      if (!skip_annotation()) {
        const Statement::Kind kind = function.body.emplace_back(statement()).kind;
        depth += (kind == Statement::open_scope) - (kind == Statement::close_scope);
      }
    } while (depth > 0);
    return function;
  }

  void tuning(Function& function) {
    if (tokens_.accept(".maxntid")) {
      function.max_threads = thread_count();
    } else if (tokens_.accept(".reqntid")) {
      function.required_threads = thread_count();
    } else if (tokens_.accept(".minnctapersm") || tokens_.accept(".maxnreg")) {
      size();  // these guide only the allocation of real registers
    } else if (!tokens_.accept(".noreturn")) {
      unknown("directive", tokens_.peek());
    }
  }

  int thread_count() {
    size_t threads = 1;
    do {
      threads *= size();
      if (threads < 1 || threads > 1024) tokens_.refuse("a block has 1 to 1024 threads");
    } while (tokens_.accept(","));
    return threads;
  }

  bool skip_annotation() {
    if (tokens_.peek() == ".loc") {
      tokens_.skip_line();
      return true;
    }
    if (!tokens_.accept(".pragma")) return false;
    while (tokens_.take() != ";") continue;
    return true;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!tokens_.accept("(") || tokens_.accept(")")) return list;
    do {
      if (tokens_.peek() != ".param") tokens_.expect(".param");
      list.push_back(declarator(variable_type()));
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  void declarations(std::vector<Variable>& list) {
    const Variable type = variable_type();
    do list.push_back(declarator(type));
    while (tokens_.accept(","));
    tokens_.expect(";");
  }

  Variable variable_type() {
    Variable type;
    type.line = tokens_.line();
    type.space = *space_named(tokens_.take());
    while (tokens_.peek().starts_with('.')) {
      const std::string_view word = tokens_.take();
      if (word == ".align") {
        type.alignment = size();
        if (!std::has_single_bit(type.alignment) || type.alignment > 1024) tokens_.refuse("bad alignment");
      } else if (word == ".ptr") {  // what follows describes the target, not the parameter
        if (space_named(tokens_.peek())) tokens_.take();
        if (tokens_.accept(".align")) size();
      } else if (word == ".pred") {
        type.is_predicate = true;
        type.element_bytes = 1;
      } else {
        type.element_bytes = type_bytes(word);
        if (!type.element_bytes) unknown("type", word);
      }
    }
    if (!type.element_bytes) tokens_.refuse("a variable has no type");
    type.alignment = std::max(type.alignment, type.element_bytes);
    return type;
  }

  Variable declarator(Variable variable) {
    variable.name = name();
    variable.bytes = variable.element_bytes;
    if (tokens_.accept("<")) {
      variable.numbered = size();
      tokens_.expect(">");
    }
    while (tokens_.accept("[")) {
      variable.is_unsized = tokens_.peek() == "]";
      variable.bytes *= variable.is_unsized ? 0 : size();
      if (variable.bytes > max_variable_bytes) tokens_.refuse("a variable is too large");
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) variable.initial = argument().terms;
    return variable;
  }

  Statement statement() {
    Statement statement = {Statement::instruction, tokens_.line()};
    if (tokens_.accept("{")) return {Statement::open_scope, statement.line};
    if (tokens_.accept("}")) return {Statement::close_scope, statement.line};
    if (space_named(tokens_.peek())) {
      statement.kind = Statement::declaration;
      declarations(statement.variables);
      return statement;
    }
    if (tokens_.peek().starts_with('.')) unknown("directive", tokens_.peek());
    if (tokens_.accept("@")) statement.guard = term();
    statement.word = name();
    if (!statement.guard && tokens_.accept(":")) return {Statement::label, statement.line, statement.word};
    if (tokens_.accept(";")) return statement;
    do statement.arguments.push_back(argument());
    while (tokens_.accept(","));
    if (!tokens_.accept(";")) tokens_.refuse("cannot read the operands of " + std::string(statement.word));
    return statement;
  }

  Argument argument() {
    Argument argument;
    argument.parenthesised = tokens_.accept("(");
    const bool is_list = argument.parenthesised || tokens_.accept("{");
    if (argument.parenthesised && tokens_.accept(")")) return argument;
    do argument.terms.push_back(term());
    while (tokens_.accept(is_list ? "," : "|"));
    if (is_list) tokens_.expect(argument.parenthesised ? ")" : "}");
    return argument;
  }

  Term term() {
    Term term;
    const bool negated = tokens_.accept("!"), bracketed = tokens_.accept("[");
    if (!tokens_.peek().empty() && Tokens::starts_name(tokens_.peek()[0])) {
      term.name = tokens_.take();
      if (tokens_.accept("+") || tokens_.peek() == "-") term.value = integer();
    } else {
      term = number();
    }
    if (bracketed) tokens_.expect("]");
    term.negated = negated;
    term.bracketed = bracketed;
    return term;
  }

  Term number() {
    const bool minus = tokens_.accept("-");
    std::string_view word = tokens_.take();
    const char radix = word.size() > 2 && word[0] == '0' ? word[1] | 32 : 0;
    Term term;
    if (radix == 'f' || radix == 'd') {
      term.kind = radix == 'f' ? Term::float32 : Term::float64;
      term.value = digits(word.substr(2), 16) ^ uint64_t(minus) << (radix == 'f' ? 31 : 63);
    } else if (word.find('.') != word.npos) {
      double value = 0;
      if (std::from_chars(word.begin(), word.end(), value).ptr != word.end()) unknown("number", word);
      term.kind = Term::float64;
      term.value = std::bit_cast<uint64_t>(minus ? -value : value);
    } else {
      if (word.ends_with('U')) word.remove_suffix(1);
      const bool prefixed = radix == 'x' || radix == 'b';
      const int base = radix == 'x' ? 16 : radix == 'b' ? 2 : word.starts_with('0') ? 8 : 10;
      const uint64_t value = digits(word.substr(prefixed ? 2 : 0), base);
      term.kind = Term::integer;
      term.value = minus ? -value : value;
    }
    return term;
  }

  uint64_t integer() {
    const Term term = number();
    if (term.kind != Term::integer) tokens_.refuse("expected an integer");
    return term.value;
  }

  size_t size() {
    const uint64_t value = integer();
    if (value > max_variable_bytes) tokens_.refuse("a size is too large");
    return value;
  }

  uint64_t digits(std::string_view word, int base) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base);
    if (error != std::errc() || end != word.end()) unknown("number", word);
    return value;
  }

  std::string_view name() {
    const std::string_view word = tokens_.take();
    if (!Tokens::starts_name(word[0])) tokens_.refuse("expected a name, found '" + std::string(word) + "'");
    return word;
  }

  [[noreturn]] void unknown(const char* what, std::string_view word) {
    tokens_.refuse(std::string("unknown ") + what + " '" + std::string(word) + "'");
  }

  Tokens tokens_;
};

}  // namespace

Source parse(std::string_view text) { return Parser(text).module(); }

uint64_t literal_bits(const Term& term, size_t bytes) {
  if (term.kind == Term::float64 && bytes == 4) return std::bit_cast<uint32_t>(float(std::bit_cast<double>(term.value)));
  if (term.kind == Term::float32 && bytes == 8) {
    return std::bit_cast<uint64_t>(double(std::bit_cast<float>(uint32_t(term.value))));
  }
  return term.value;
}

}  // namespace ptx
