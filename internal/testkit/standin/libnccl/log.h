// NCCL's debug log: the same variables, and the same shape of line.
#pragma once

namespace standin {

[[gnu::format(printf, 2, 3)]] void log_info(int device, const char* format, ...);

// Also sets the text that last_warning returns, whatever NCCL_DEBUG says.
[[gnu::format(printf, 2, 3)]] void log_warning(int device, const char* format, ...);

const char* last_warning();

}  // namespace standin
