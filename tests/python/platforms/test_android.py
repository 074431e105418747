"""`make aar`, with the stand-in for the NDK, and the sample app, as far as Debian's tools take it."""

import io
import re
import zipfile
from xml.etree import ElementTree

import mobile
import pytest
from harness import BUILD, ROOT, runner, tool
from prerequisites import missing

pytestmark = pytest.mark.platforms

ANDROID = "{http://schemas.android.com/apk/res/android}"
LIBRARY = "arm64-v8a/liblapilli_jni.so"


@pytest.fixture(scope="module")
def checkout():
    """One with a build folder of its own, since what the stand-in makes must never reach a phone."""
    if not mobile.QEMU.exists():
        missing("scripts/arm64.sh has not fetched the arm64 packages")
    (folder := BUILD / "aar-test").mkdir(exist_ok=True)
    for path in ROOT.iterdir():
        if not path.name.startswith(("build", ".")) and not (folder / path.name).exists():
            (folder / path.name).symlink_to(path)
    env = {"ANDROID_NDK": str(ROOT / "tests/mobile/ndk"), "ARM64_ROOT": str(mobile.ROOT), "ABIS": "arm64-v8a"}
    tool("make")("-C", folder, "aar", env=env)
    return folder


@pytest.fixture(scope="module")
def aar(checkout):
    return zipfile.ZipFile(checkout / "build/android/lapilli.aar")


def test_the_native_library_stands_alone_and_has_each_function(aar, tmp_path):
    library = aar.extract(f"jni/{LIBRARY}", tmp_path)
    runner(ROOT / "scripts/standalone.sh")(library)
    symbols = tool("readelf")("--wide", "--dyn-syms", library).stdout
    declared = re.findall(r"external fun (\w+)", (ROOT / "kotlin/common/Native.kt").read_text())
    exported = re.findall(r"FUNC +GLOBAL +DEFAULT +\d+ (\w+)", symbols)
    assert set(exported) - {"_init", "_fini"} == {
        "JNI_OnLoad",
        *(f"Java_dev_lapilli_Native_{name}" for name in declared),
    }
    known = re.sub("#.*", "", (ROOT / "tests/mobile/bionic.txt").read_text()).split()
    assert set(re.findall(r"GLOBAL +DEFAULT +UND (\w+)", symbols)) <= set(known)


def test_the_manifest_allows_each_opencl_library_that_is_tried(aar):
    entries = ElementTree.fromstring(aar.read("AndroidManifest.xml")).findall(
        "application/uses-native-library"
    )
    tried = set(re.findall(r'"(lib[\w-]+\.so)"', (ROOT / "src/backend/gpu/opencl/loader.c").read_text()))
    assert {entry.get(f"{ANDROID}name") for entry in entries} >= tried - {"libmali.so"}  # that one is Linux's
    assert {entry.get(f"{ANDROID}required") for entry in entries} == {"false"}


def test_the_aar_has_its_classes_rules_and_pom(aar, checkout):
    classes = zipfile.ZipFile(io.BytesIO(aar.read("classes.jar"))).namelist()
    assert {
        "dev/lapilli/Model.class",
        "dev/lapilli/AndroidFiles.class",
        "META-INF/lapilli/LICENSE.pcre2",
    } <= set(classes)
    assert not [name for name in classes if name.startswith("kotlin")]
    assert b"-keep class dev.lapilli.*" in aar.read("proguard.txt")

    wanted = re.search(
        r'"dev.lapilli:([\w-]+):([\d.]+)"', (ROOT / "examples/android/app/build.gradle.kts").read_text()
    )
    published = checkout / "build/maven/dev/lapilli" / wanted[1] / wanted[2] / f"{wanted[1]}-{wanted[2]}.pom"
    pom = ElementTree.parse(published)
    assert [pom.findtext(f"{{*}}{name}") for name in ["artifactId", "version", "packaging"]] == [
        wanted[1],
        wanted[2],
        "aar",
    ]
    assert published.with_suffix(".aar").exists()


def test_the_sample_becomes_a_signed_apk(checkout):
    runner(checkout / "scripts/apk.sh")()
    apk = checkout / "build/android/sample.apk"
    tool("apksigner")("verify", apk)
    assert (
        "launchable-activity: name='dev.lapilli.sample.ChatActivity'"
        in tool("aapt")("dump", "badging", apk).stdout
    )
    archive = zipfile.ZipFile(apk)
    assert apk.read_bytes().index(archive.read(f"lib/{LIBRARY}")) % 16384 == 0
    code = archive.read("classes.dex")
    assert all(f"Ldev/lapilli/{name};".encode() in code for name in ["Native", "sample/ReportActivity"])
