/* A model in simple shear, with onnxruntime's C library alone.
 *
 *   cc onnxruntime_alone.c -I ONNXRUNTIME/include -L ONNXRUNTIME/lib -lonnxruntime
 *   ./a.out MODEL.onnx SHEAR [KELVIN]
 */
#include <onnxruntime_c_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status) fprintf(stderr, "%s\n", ort->GetErrorMessage(status)), exit(1);
}

/* A tensor that reads these numbers in place. */
static OrtValue *tensor(double *numbers, size_t count, const int64_t *shape, size_t rank)
{
    OrtMemoryInfo *memory;
    OrtValue *value;
    check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
    check(ort->CreateTensorWithDataAsOrtValue(memory, numbers, count * sizeof *numbers, shape, rank,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, &value));
    ort->ReleaseMemoryInfo(memory);
    return value;
}

static void *numbers_of(OrtValue *value)
{
    void *numbers;
    check(ort->GetTensorMutableData(value, &numbers));
    return numbers;
}

int main(int argc, char **argv)
{
    if (argc < 3) return fprintf(stderr, "usage: %s MODEL.onnx SHEAR [KELVIN]\n", argv[0]), 2;
    OrtEnv *environment;
    OrtSession *session;
    OrtSessionOptions *options;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "duhem", &environment));
    check(ort->CreateSessionOptions(&options));
    check(ort->CreateSession(environment, argv[1], options, &session));

    /* The second input is the state, whose shape is (points, size). */
    OrtTypeInfo *type;
    const OrtTensorTypeAndShapeInfo *info;
    int64_t shape[2];
    check(ort->SessionGetInputTypeInfo(session, 1, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &info));
    check(ort->GetDimensions(info, shape, 2));
    const size_t size = (size_t)shape[1];
    shape[0] = 1;

    double F[9] = {1, 0, 0, 0, 1, 0, 0, 0, 1}, *state = calloc(size, sizeof *state);
    double dt = 1, temperature = argc > 3 ? atof(argv[3]) : 0;
    const char *given[] = {"F", "state", "dt", "temperature"};
    const char *wanted[] = {"S", "dP_dF", "new_state", "converged"};
    const OrtValue *inputs[] = {tensor(F, 9, (int64_t[]){1, 3, 3}, 3), tensor(state, size, shape, 2),
                                tensor(&dt, 1, shape, 1), tensor(&temperature, 1, shape, 1)};

    puts("shear,S12,dP12_dF12");
    for (int step = 1; step <= 20; step++) {
        OrtValue *found[4] = {NULL};
        F[1] = atof(argv[2]) * step / 20;
        check(ort->Run(session, NULL, given, inputs, 3 + (argc > 3), wanted, 4, found));
        if (!*(bool *)numbers_of(found[3])) return fputs("The step failed.\n", stderr), 1;
        const double *S = numbers_of(found[0]), *dP_dF = numbers_of(found[1]);
        printf("%.17g,%.17g,%.17g\n", F[1], S[1], dP_dF[9 * 1 + 1]);
        memcpy(state, numbers_of(found[2]), size * sizeof *state);
        for (int i = 0; i < 4; i++) ort->ReleaseValue(found[i]);
    }
    return 0;
}
