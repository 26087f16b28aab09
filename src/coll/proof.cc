#include "coll/proof.h"

#include <algorithm>

namespace weft::coll {
namespace {

enum class Prover : uint8_t { Rank = 1, Aggregator };

template <class... Parts>
Digest macOf(std::string_view token, Prover prover, const Parts&... parts) {
  return hmacSha256(std::as_bytes(std::span(token)), encode(Preamble{}, prover, parts...));
}

Tokens orTheEmptyOne(const Tokens& tokens) { return tokens.empty() ? Tokens(1) : tokens; }

bool holds(const Proofs& proofs, const Digest& expected) {
  return std::any_of(proofs.begin(), proofs.end(), [&](const Digest& proof) { return areEqual(proof, expected); });
}

}  // namespace

Nonce drawNonce(fabric::Entropy& entropy) { return {entropy.next(), entropy.next()}; }

Proofs prove(const Tokens& tokens, const AdmissionRequest& request) {
  Proofs proofs;
  for (const std::string& token : orTheEmptyOne(tokens)) {
    if (proofs.size() < kMaxProofs) proofs.push(macOf(token, Prover::Rank, request));
  }
  return proofs;
}

Proofs prove(std::string_view token, const AdmissionRequest& request, const AdmissionReply& reply) {
  Proofs proofs;
  proofs.push(macOf(token, Prover::Aggregator, request, reply));
  return proofs;
}

std::optional<std::string> findProvenToken(const Tokens& tokens, const Proven<AdmissionRequest>& request) {
  for (const std::string& token : orTheEmptyOne(tokens)) {
    if (holds(request.proofs, macOf(token, Prover::Rank, request.message))) return token;
  }
  return std::nullopt;
}

bool isProven(const Tokens& tokens, const AdmissionRequest& request, const Proven<AdmissionReply>& reply) {
  return std::ranges::any_of(orTheEmptyOne(tokens), [&](const std::string& token) {
    return holds(reply.proofs, macOf(token, Prover::Aggregator, request, reply.message));
  });
}

}  // namespace weft::coll
