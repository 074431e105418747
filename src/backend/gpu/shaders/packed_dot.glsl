// SPIR-V's OpSDot and OpSUDot, which Debian 12's compiler has no GLSL names for. Format 0 is four bytes in a word.
#extension GL_EXT_spirv_intrinsics : require

#define DOT(opcode) \
    spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = opcode)
DOT(4450) int signed_dot(uint a, uint b, spirv_literal int format);
DOT(4452) int mixed_dot(uint a, uint b, spirv_literal int format);
