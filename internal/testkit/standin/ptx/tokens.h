// Splits PTX into words, strings and punctuation.
#pragma once

#include <algorithm>

#include "interpreter.h"

namespace ptx {

// An opcode with its modifiers is one word. Directives, which start with a dot, are a word each.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text) { advance(); }

  // Empty at the end of the text.
  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view take() {
    if (token_.empty()) refuse("the text ends too early");
    const std::string_view token = token_;
    advance();
    return token;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse("expected '" + std::string(token) + "', found '" + std::string(token_) + "'");
  }

  // For the directives that end with their line.
  void skip_line() {
    for (const int line = line_; line_ == line && !token_.empty();) advance();
  }

  [[noreturn]] void refuse(std::string reason) const { throw Refusal{line_, std::move(reason)}; }

  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool starts_name(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$' || c == '%'; }

 private:
  char at(size_t position) const { return position < text_.size() ? text_[position] : 0; }

  size_t after(std::string_view end, size_t from) const {
    const size_t found = text_.find(end, from);
    return found == text_.npos ? text_.size() : found + end.size();
  }

  void skip_blanks() {
    for (size_t end;; position_ = end) {
      const char c = at(position_);
      if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
        end = position_ + 1;
      } else if (c == '/' && (at(position_ + 1) == '/' || at(position_ + 1) == '*')) {
        end = after(at(position_ + 1) == '/' ? "\n" : "*/", position_ + 2);
      } else {
        return;
      }
      line_ += std::count(text_.begin() + position_, text_.begin() + end, '\n');
    }
  }

  void advance() {
    skip_blanks();
    const char first = at(position_);
    size_t end = std::min(position_ + 1, text_.size());
    if (first == '"') end = after("\"", end);
    while (first == '.' || starts_name(first) || is_digit(first)) {
      if (starts_name(at(end)) || is_digit(at(end)) || (at(end) == '.' && first != '.')) {
        end++;
      } else if (at(end) == ':' && at(end + 1) == ':') {
        end += 2;
      } else {
        break;
      }
    }
    token_ = text_.substr(position_, end - position_);
    position_ = end;
  }

  std::string_view text_, token_;
  size_t position_ = 0;
  int line_ = 1;
};

}  // namespace ptx
