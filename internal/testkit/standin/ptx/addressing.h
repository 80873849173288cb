// From an instruction's address operand to host memory.
#pragma once

#include "machine.h"

namespace ptx {

// Fills in the addresses and pointers of these lanes. Throws a Fault if one is
// misaligned, or if its first `bytes_used` bytes are out of bounds.
void locate(Warp& warp, const Instruction& instruction, Space space, Operand base, int32_t offset, Lanes lanes,
            Accesses& accesses, unsigned bytes_used);

// The same for an instruction with one address.
inline void locate(Warp& warp, const Instruction& instruction, Lanes lanes, Accesses& accesses) {
  locate(warp, instruction, instruction.space, instruction.operands[instruction.destinations], instruction.offsets[0], lanes,
         accesses, accesses.bytes);
}

}  // namespace ptx
