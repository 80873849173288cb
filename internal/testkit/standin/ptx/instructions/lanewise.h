// Defines an instruction by what it does in one lane.
#pragma once

#include <type_traits>
#include <utility>

#include "../forms.h"
#include "../machine.h"

namespace ptx {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;

// How a register holds a value of type T.
template <class T>
using Held = std::conditional_t<sizeof(T) == 8 || std::is_same_v<T, float>, T, u32>;

// The letter of Form::operands for a source.
template <class T>
constexpr char letter = std::is_same_v<T, bool>     ? 'p'
                        : std::is_same_v<T, float>  ? 'f'
                        : std::is_same_v<T, double> ? 'd'
                        : sizeof(T) == 8            ? 'l'
                                                    : 'w';

template <class T>
constexpr char capital = letter<T> - 'a' + 'A';

template <class T>
constexpr unsigned width = 8 * sizeof(T);

// Such as "s32".
template <class T>
std::string type_name() {
  return (std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "s" : "u") + std::to_string(width<T>);
}

// A GPU's float32 arithmetic gives one NaN, whatever went in.
template <class T>
Held<T> held(T value) {
  if constexpr (std::is_same_v<T, bool>) return value ? ~0u : 0u;
  if constexpr (std::is_same_v<T, float>) return value == value ? value : std::bit_cast<float>(0x7fffffff);
  return value;
}

template <class Function, class Result, class... Sources>
struct Lanewise {
  [[gnu::flatten]] static void run(Warp& warp, const Instruction& instruction) {
    unpack(warp, instruction.operands, std::index_sequence_for<Sources...>());
  }

  template <size_t... index>
  static void unpack(Warp& warp, const Operand* operands, std::index_sequence<index...>) {
    loop(warp.lanes<Held<Result>>(operands[0]), warp.lanes<Held<Sources>>(operands[index + 1])...);
  }

  // Registers overlap wholly or not at all, so no lane depends on another.
  static void loop(Held<Result>* results, const Held<Sources>*... sources) {
#pragma GCC ivdep
    for (int lane = 0; lane < warp_size; lane++) results[lane] = held(Function()(Sources(sources[lane])...));
  }
};

// Defines the forms of one type, whose name takes the place of each $ in a pattern.
class Definer {
 public:
  explicit Definer(Forms& forms, std::string type = "") : forms_(forms), type_(std::move(type)) {}

  // The function's signature gives the types of the operands.
  template <class Function>
  void operator()(const char* pattern, Function) const {
    static constexpr auto call = &Function::operator();
    define(pattern, handler_of(call), letters_of(call));
  }

  [[gnu::noinline]] void define(const char* pattern, Handler run, const char* operands) const {
    std::string text = pattern;
    for (size_t at; (at = text.find('$')) != text.npos;) text.replace(at, 1, type_);
    forms_.define(text, {run, operands});
  }

 private:
  template <class Function, class Result, class... Sources>
  static Handler handler_of(Result (Function::*)(Sources...) const) {
    return Lanewise<Function, Result, Sources...>::run;
  }

  template <class Function, class Result, class... Sources>
  static const char* letters_of(Result (Function::*)(Sources...) const) {
    static constexpr char letters[] = {capital<Result>, letter<Sources>..., 0};
    return letters;
  }

  Forms& forms_;
  std::string type_;
};

}  // namespace ptx
